//! Tests of the code's shape: what imports what, and what a library user builds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::paths;
use crate::shell::{self, Run};

type Module = Vec<String>;

#[derive(Default)]
struct Crate {
    /// For each file outside tests, the paths in its `use` items, and then its other paths.
    files: BTreeMap<Module, (Vec<Module>, Vec<Module>)>,
    /// As `lib.rs` declares them.
    groups: Vec<String>,
}

impl Crate {
    fn read(name: &str) -> Self {
        let mut found = Self::default();
        let root = paths::workspace().join(name).join("src");
        found.add(&root, Vec::new(), &fs::read_to_string(root.join("lib.rs")).unwrap());
        found
    }

    fn add(&mut self, root: &Path, module: Module, text: &str) {
        let (mut code, mut is_test) = (String::new(), false);
        for line in text.lines().map(|line| line.split("//").next().unwrap().trim()) {
            match line.rsplit_once("mod ").filter(|(before, _)| !before.contains('"')) {
                Some((_, rest)) if is_test && rest.ends_with('{') => break,
                Some((_, rest)) if !is_test && rest.ends_with(';') => {
                    let child = [&module[..], &[rest.trim_end_matches(';').to_owned()]].concat();
                    let path = root.join(child.join("/"));
                    let text = fs::read_to_string(path.with_extension("rs"))
                        .or_else(|_| fs::read_to_string(path.join("mod.rs")));
                    self.groups.extend(child.first().filter(|_| module.is_empty()).cloned());
                    self.add(root, child, &text.unwrap());
                }
                _ => code += &format!(" {line}"),
            }
            is_test = line == "#[cfg(test)]";
        }
        let (mut imports, mut others) = (Vec::new(), Vec::new());
        for statement in code.split(';') {
            let (before, tree) = statement.rsplit_once(" use ").unwrap_or((statement, ""));
            imports.extend(paths_in(tree));
            let words = before.split(|it: char| !it.is_alphanumeric() && !"_:".contains(it));
            others.extend(words.filter(|word| word.contains("::")).flat_map(paths_in));
        }
        self.files.insert(module, (imports, others));
    }

    /// The file that defines what `path` means in `module`, if it is one of ours.
    fn resolve(&self, module: &Module, path: &[String]) -> Option<Module> {
        let mut at = module.clone();
        for (index, name) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(name)].concat();
            match &**name {
                "crate" => at.clear(),
                "super" => _ = at.pop(),
                "self" => {}
                _ if self.files.contains_key(&child) => at = child,
                _ => {
                    let mut imports = self.files[&at].0.iter();
                    return match imports
                        .find(|it| it.len() > 1 && it[0] != *name && it.last() == Some(name))
                    {
                        Some(import) => self.resolve(&at, &[import, &path[index + 1..]].concat()),
                        None => (index > 0).then_some(at),
                    };
                }
            }
        }
        Some(at)
    }

    fn imports(&self) -> BTreeSet<(Module, Module)> {
        let pairs = self.files.iter().flat_map(|(module, (imports, others))| {
            let targets =
                imports.iter().chain(others).filter_map(|path| self.resolve(module, path));
            targets.map(|target| (module.clone(), target))
        });
        pairs.filter(|(from, to)| from != to).collect()
    }
}

/// Expands `a::{b, c::{self, d as e}}`.
fn paths_in(tree: &str) -> Vec<Module> {
    let (mut paths, mut prefixes) = (Vec::new(), vec![String::new()]);
    for piece in tree.split_inclusive(['{', '}', ',']) {
        let name = piece.trim_end_matches(['{', '}', ',']).split_whitespace().next().unwrap_or("");
        let path = prefixes.last().cloned().unwrap_or_default() + name;
        if piece.ends_with('{') {
            prefixes.push(path);
        } else if !name.is_empty() {
            paths.push(path.trim_end_matches("::self").split("::").map(str::to_owned).collect());
        }
        prefixes.pop_if(|_| piece.ends_with('}'));
    }
    paths
}

/// What is left once the files that import nothing, or that nothing imports, are peeled off.
fn cycles(mut imports: BTreeSet<(Module, Module)>) -> Vec<String> {
    loop {
        let (sources, targets): (BTreeSet<_>, BTreeSet<_>) = imports.iter().cloned().unzip();
        let count = imports.len();
        imports.retain(|(from, to)| targets.contains(from) && sources.contains(to));
        if imports.len() == count {
            return imports
                .iter()
                .map(|(from, to)| [from.join("::"), to.join("::")].join(" -> "))
                .collect();
        }
    }
}

#[test]
fn no_group_imports_a_later_one() {
    let found = Crate::read("sframe-user");
    assert!(found.groups.len() <= 9, "{:?}", found.groups);
    let rank = |module: &Module| found.groups.iter().position(|it| Some(it) == module.first());
    let imports = found.imports();
    assert!(imports.len() > 500, "only {} imports were understood", imports.len());
    let forward = imports.iter().filter(|(from, to)| !from.is_empty() && rank(from) < rank(to));
    assert_eq!(Vec::from_iter(forward), Vec::<&_>::new());
}

#[test]
fn no_files_import_each_other() {
    for name in ["sframe-common", "sframe-user"] {
        assert_eq!(cycles(Crate::read(name).imports()), [""; 0]);
    }
}

#[test]
fn a_cycle_is_seen_through_a_reexport() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.rs"), "use crate::{B as _, b::{self}};").unwrap();
    fs::write(folder.path().join("b.rs"), "fn f() { super::A::new(); }").unwrap();
    let mut found = Crate::default();
    found.add(folder.path(), Vec::new(), "mod a;\nmod b;\npub use self::{a::A, b::B};");
    assert_eq!(cycles(found.imports()), ["a -> b", "b -> a"]);
}

#[test]
fn the_library_alone_takes_few_packages() {
    let mut cargo = shell::command("cargo");
    cargo.args(["tree", "--package=sframe-user", "--no-default-features", "--edges=no-dev"]);
    let tree = cargo.arg("--prefix=none").current_dir(paths::workspace()).read().unwrap();
    let packages: BTreeSet<_> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
    assert!((20..=140).contains(&packages.len()), "{packages:#?}");
}
