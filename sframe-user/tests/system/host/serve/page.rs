//! The page, an HTML file and a flame graph, in real browsers.

use super::browser::{Browser, DOWN, ENTER, ESCAPE, Make};
use super::explorer::Explorer;
use super::{Served, TOKEN};
use crate::support::{SFRAME, Scratch, text};

const THREAD: &str = "<script>";
const FUNCTION: &str = "<img/src=x/onerror=alert(1)>";

#[test]
fn in_chromium() {
    try_all(Make::Chromium);
}

mod firefox {
    #[test]
    fn in_firefox() {
        super::try_all(super::Make::Firefox);
    }
}

fn try_all(make: Make) {
    let scratch = Scratch::new();
    let store = text(&scratch.path("store"));
    let served = Served::start_in(scratch, Some(TOKEN), &["--store", &store]);
    served.scratch.run(&format!(
        "cp $P/chain api; objcopy --redefine-sym link_40=renamed $P/chain '{THREAD}'
         objcopy --redefine-syms /dev/stdin '{THREAD}' <<'END'\nrenamed {FUNCTION}\nEND"
    ));
    // In turn and apart, so that a range can hold only one of them.
    served.spawn("exec ./api 400").assert_exits_with(0);
    let first = served.wait_until_stored();
    let quiet = served.wait_until_stored()["intervals"].as_array().unwrap().last().unwrap().clone();
    served.spawn(&format!("exec './{THREAD}' 800")).assert_exits_with(0);
    served.wait_until_stored();

    let between = quiet["start"].as_u64().unwrap() + quiet["duration"].as_u64().unwrap() / 2;
    served.scratch.run(&format!("{SFRAME} report store --sample-type cpu -o file.html"));

    let browser = Browser::start(make);
    browser.open(&served.url("/").replace(TOKEN, "wrong"));
    assert!(browser.texts("body")[0].starts_with("That token is wrong"));
    drop(browser);

    let browser = Browser::start(make);
    let explorer = Explorer { browser: &browser, scratch: &served.scratch, between: time(between) };
    let file = format!("file://{}", text(&served.scratch.path("file.html")));
    for (name, url) in [("file", file), ("page", served.url("/"))] {
        let reopen = || ["about:blank", &url].iter().for_each(|url| browser.open(url));
        reopen();
        names_stay_text(&browser);
        filters_narrow_the_graph(&browser);
        frames_zoom_and_are_found(&browser);
        explorer.the_keyboard_reaches_the_table();
        dragging_selects_a_range(
            &browser,
            first["intervals"][0]["start"].as_u64().unwrap(),
            between,
        );
        if name == "page" {
            let download = "fetch(document.getElementById('download').href).then(it => it.status)";
            assert_eq!(browser.evaluate(download), 200);
        } else {
            browser.assert_no_complaints();
        }
        reopen();
        explorer.numbers_are_those_of_the_command_line();
        browser.save_screenshot(name);
        explorer.two_ranges_compare_alike();
        browser.save_screenshot(&format!("{name}-compared"));
        explorer.a_narrow_window_cuts_nothing_off();
        browser.save_screenshot(&format!("{name}-narrow"));
        browser.resize(1400, 950);
    }
    browser.open(&served.url("/"));
    the_address_pins_its_range(&browser);
    dead_ends_are_explained(&browser);
    a_flame_graph_is_searched(&browser);
}

fn time(milliseconds: u64) -> String {
    jiff::Timestamp::from_millisecond(milliseconds as i64).unwrap().to_string()
}

fn the_address_pins_its_range(browser: &Browser) {
    browser.click("//*[@id='presets']/*[.='1h']");
    let fragment =
        browser.evaluate("Object.fromEntries(new URLSearchParams(location.hash.slice(1)))");
    let [since, until] = ["since", "until"]
        .map(|it| fragment[it].as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
    assert!((3599..=3600).contains(&until.duration_since(since).as_secs()), "{fragment}");
    assert_eq!(browser.texts("#presets [aria-pressed=true]"), ["1h"]);
}

fn a_flame_graph_is_searched(browser: &Browser) {
    let scratch = Scratch::new();
    let tall = "f;".repeat(200);
    scratch.run(&format!(
        "printf 'a;operator++ 10\\na;{tall}g 30' >new; echo 'a;operator++ 20' >old; {SFRAME} report new --base old -o a.svg"
    ));
    browser.open(&format!("file://{}", text(&scratch.path("a.svg"))));
    browser.wait_until("scrollY > 1000");
    let matched = |action: &str| browser.evaluate(&format!("({action}, matchedtxt.textContent)"));
    let frame = "[...document.querySelectorAll('#frames g')].find(it => it.textContent.startsWith('operator'))";
    assert_eq!(matched(&format!("zoom({frame}), search('operator++ ')")), "Matched: 100%");
    assert_eq!(matched("unzoom()"), "Matched: 25.0%");
}

/// Of the two programs, those that the flame graph shows.
fn programs(browser: &Browser) -> Vec<&'static str> {
    let shown = browser.texts(".frame.process");
    ["api", THREAD].into_iter().filter(|name| shown.iter().any(|it| it == name)).collect()
}

fn names_stay_text(browser: &Browser) {
    assert_eq!(programs(browser), ["api", THREAD]);
    assert!(browser.texts(".frame").iter().any(|name| name == FUNCTION));
    assert!(browser.texts("#labels .name").iter().any(|name| name == THREAD));
    browser.click(&format!("//*[@id='flame']/*[.='{FUNCTION}']"));
    assert!(browser.texts("#detail")[0].ends_with(FUNCTION));
    assert!(browser.texts("body script, body img").is_empty());
    browser.click("//*[@id='reset']");
}

fn filters_narrow_the_graph(browser: &Browser) {
    browser.click(&format!("//input[@value='thread={THREAD}']"));
    assert_eq!(programs(browser), [THREAD]);
    assert_eq!(browser.texts("#filters button"), [format!("thread={THREAD} ×")]);
    browser.click("//input[@value='thread=api']");
    assert_eq!(programs(browser), ["api", THREAD]);
    browser.click("//*[@id='filters']/button[1]");
    assert_eq!(programs(browser), ["api"]);
    browser.click("//*[@id='filters']/button[1]");
}

fn frames_zoom_and_are_found(browser: &Browser) {
    let focus = || browser.texts(".frame:not(.caller)").remove(0);
    browser.click("//*[@id='flame']/*[.='link_40']");
    assert_eq!((focus(), programs(browser)), ("link_40".to_owned(), vec!["api"]));
    let widths = "[...document.querySelectorAll('.frame')].filter(it => \
                  ['all', 'link_40'].includes(it.textContent)).map(it => it.offsetWidth)";
    let widths = browser.evaluate(widths);
    assert_eq!(widths[0], widths[1]);

    browser.press("flame", &format!("{DOWN}{DOWN}{ENTER}"));
    browser.fill("search", "LINK_38 ");
    browser.navigate("refresh");
    assert_eq!(focus(), "link_38");
    assert_eq!(browser.texts(".frame.match"), ["link_38"]);
    assert_eq!(browser.texts("#matches"), ["100.0% matched"]);
    browser.navigate("back");
    browser.wait_until("document.getElementById('search').value === ''");
    assert_eq!(focus(), "link_38");
    browser.navigate("back");
    browser.wait_until("document.querySelector('.frame:not(.caller)').textContent === 'link_40'");
    browser.press("flame", ESCAPE);
    assert_eq!(focus(), "all");
}

/// Shows a range whose middle is `between`, and drags over its first half.
fn dragging_selects_a_range(browser: &Browser, start: u64, between: u64) {
    let last = browser.evaluate("Date.now()").as_u64().unwrap();
    let half = (between - start).max(last - between) + 2000;
    browser.fill("since", &time(between - half));
    browser.fill("until", &(time(between + half) + ENTER));
    assert_eq!(programs(browser), ["api", THREAD]);

    let axis = browser.evaluate("document.querySelector('#timeline line').getBoundingClientRect()");
    let [left, right, y] = ["left", "right", "y"].map(|it| axis[it].as_f64().unwrap() as u64);
    browser.drag(left + 1, (left + right) / 2, y - 20);
    assert_eq!(programs(browser), ["api"]);
}

fn dead_ends_are_explained(browser: &Browser) {
    browser.fill("since", &format!("teatime{ENTER}"));
    assert!(browser.texts("#error:not([hidden])")[0].contains("teatime"));
    browser.fill("since", "2h");
    browser.fill("until", &format!("1h{ENTER}"));
    assert!(browser.texts("#error:not([hidden])").is_empty());
    assert!(
        browser.texts("#empty:not([hidden])")[0]
            .starts_with("Nothing is stored for this range. The store begins")
    );
    browser.fill("since", "2999-01-01");
    browser.fill("until", &format!("2999-01-02{ENTER}"));
    assert!(browser.texts("#empty:not([hidden])")[0].contains("The latest interval ended"));
}
