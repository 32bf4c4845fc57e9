//! The same questions, put to the agent's page or to an HTML file, and to `sframe report`.

use serde_json::{Value, json};

use super::browser::{Browser, DOWN, ENTER, ESCAPE, TAB};
use crate::host::queries::ask;
use crate::support::Scratch;

pub struct Explorer<'a> {
    pub browser: &'a Browser,
    pub scratch: &'a Scratch,
    /// Lies between the two programs that the store has.
    pub between: String,
}

impl Explorer<'_> {
    /// Each row's figures, and then its name.
    fn shown(&self, table: &str) -> Vec<Value> {
        let rows = self.browser.evaluate(&format!(
            "[...document.querySelectorAll('#{table} tbody tr')].map(row => [...row.cells].map(\
             cell => cell.dataset.value ? Number(cell.dataset.value) : cell.textContent))"
        ));
        rows.as_array().unwrap().clone()
    }

    #[track_caller]
    fn assert_shows(
        &self,
        table: &str,
        options: &str,
        pointer: &str,
        row: impl Fn(&Value) -> Value,
    ) {
        let answer = ask(self.scratch, &format!("store --sample-type cpu -n 300 {options}"));
        let expected: Vec<_> =
            answer.pointer(pointer).unwrap().as_array().unwrap().iter().map(row).collect();
        assert!(!expected.is_empty(), "{options}");
        assert_eq!(self.shown(table), expected, "{options}");
    }

    pub fn numbers_are_those_of_the_command_line(&self) {
        let browser = self.browser;
        let function = |it: &Value| json!([it["self"], it["total"], it["name"]]);
        let total = |it: &Value| json!([it["total"], it["name"]]);
        self.assert_shows("table", "", "/functions", function);

        browser.fill("focus", &format!("link_3. {ENTER}"));
        browser.fill("label-search", &format!("thread!=ap? {ENTER}"));
        self.assert_shows("table", "--focus link_3. --where 'thread!=ap?'", "/functions", function);
        browser.click("//*[@id='filters']/button");
        browser.fill("focus", &format!("(oops{ENTER}"));
        assert!(browser.texts("#error:not([hidden])")[0].contains("(oops"));
        browser.fill("focus", &format!(" {ENTER}"));

        browser.click("//*[@id='table']//button[.='link_30']");
        self.assert_shows("callers", "--callers link_30", "/functions/0/callers", total);
        self.assert_shows("callees", "--callers link_30", "/functions/0/callees", total);

        browser.click("//*[@id='by']/option[@value='thread']");
        self.assert_shows("table", "--by thread", "/values", total);
        browser.click("//*[@id='by']/option[@value='']");
    }

    pub fn two_ranges_compare_alike(&self) {
        let (browser, between) = (self.browser, &self.between);
        browser.click("//*[@id='compare']");
        browser.fill("since", between);
        browser.fill("base-since", "2020-01-01");
        browser.fill("base-until", &format!("{between}{ENTER}"));
        let change = |it: &Value| {
            let of =
                |field: &str| it[field].as_i64().unwrap() - it["base"][field].as_i64().unwrap();
            json!([of("self"), of("total"), it["name"]])
        };
        self.assert_shows("table", &format!("--base-until {between}"), "/changes", change);
        browser.click("//*[@id='normalize']");
        self.assert_shows(
            "table",
            &format!("--base-until {between} --normalize"),
            "/changes",
            change,
        );
    }

    pub fn the_keyboard_reaches_the_table(&self) {
        let browser = self.browser;
        browser.press("by", &format!("{TAB}{TAB}{TAB}{ENTER}"));
        let names = browser.texts("#table tbody th");
        assert!(names.is_sorted() && names.len() > 40, "{names:?}");
        browser.type_on(&format!("{TAB}{DOWN}{DOWN}{ENTER}"));
        assert_eq!(browser.texts("#neighbours:not([hidden]) h2"), [names[2].clone()]);
        browser.type_on(ESCAPE);
        assert!(browser.texts("#neighbours:not([hidden])").is_empty());
    }

    pub fn a_narrow_window_cuts_nothing_off(&self) {
        let browser = self.browser;
        browser.resize(500, 900);
        browser.fill("label-search", &format!("thread!={}{ENTER}", "long".repeat(40)));
        let too_wide = "[document.documentElement, ...document.querySelectorAll('#filters button, .rows, #detail')]\
                        .filter(it => it.scrollWidth > it.clientWidth).map(it => it.outerHTML.slice(0, 80))";
        assert_eq!(browser.evaluate(too_wide), json!([]));
    }
}
