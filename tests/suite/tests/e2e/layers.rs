//! The shape of the shipped code: who may import whom, and what a source may know of.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Each imports only those before it.
const LAYERS: [&str; 12] = [
    "model",
    "decode",
    "net",
    "storage",
    "shape",
    "config",
    "source",
    "destination",
    "engine",
    "operate",
    "logging",
    "lambda",
];

/// For each top-level module, the others that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Each Rust file below `src`, by its module path.
fn files(folder: &Path, module: &[String]) -> Vec<(Vec<String>, String)> {
    let each = |path: PathBuf| {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let own: Vec<String> = module.iter().cloned().chain([name].into_iter().filter(|name| name != "mod")).collect();
        match path.extension() {
            None => files(&path, &own),
            Some(extension) if extension == "rs" => vec![(own, fs::read_to_string(&path).unwrap())],
            Some(_) => Vec::new(),
        }
    };
    children(folder).into_iter().flat_map(each).collect()
}

fn imports(files: &[(Vec<String>, String)]) -> Imports {
    let (comment, word) = (Regex::new(r"(?m)^\s*//.*").unwrap(), Regex::new(r"\w+").unwrap());
    let path = Regex::new(r"\b(crate::|(?:super::)+)(\w+|\{[^;]*\})").unwrap();
    // A name that the root hands on stands for its module.
    let mut homes: BTreeMap<&str, &str> = files.iter().map(|(module, _)| (&*module[0], &*module[0])).collect();
    let roots = files.iter().filter(|(module, _)| module[0] == "lib");
    for export in roots.flat_map(|(_, text)| text.split("use self::").skip(1)) {
        let names = Vec::from_iter(word.find_iter(export.split(';').next().unwrap()).map(|name| name.as_str()));
        homes.extend(names.iter().map(|name| (*name, names[0])));
    }
    let mut imports = Imports::new();
    for (module, text) in files.iter().filter(|(module, _)| !["lib", "main"].contains(&&*module[0])) {
        let code = comment.replace_all(text.split("#[cfg(test)]\nmod tests {").next().unwrap(), "");
        let from_the_root =
            path.captures_iter(&code).filter(|it| &it[1] == "crate::" || it[1].len() / 7 == module.len());
        let names: Vec<&str> =
            from_the_root.flat_map(|it| word.find_iter(it.get(2).unwrap().as_str())).map(|it| it.as_str()).collect();
        let others = names.iter().filter_map(|name| homes.get(name)).filter(|home| **home != module[0]);
        imports.entry(module[0].clone()).or_default().extend(others.map(|home| (*home).to_owned()));
    }
    imports
}

/// The modules that are in a circle, or import one that is.
fn in_circles(mut imports: Imports) -> Imports {
    while let Some(free) = imports.iter().find(|(_, used)| used.iter().all(|other| !imports.contains_key(other))) {
        let free = free.0.clone();
        imports.remove(&free);
    }
    imports
}

fn shipped_crates() -> Vec<PathBuf> {
    ["shared", "functions"].iter().flat_map(|folder| children(&checkout().join(folder))).collect()
}

#[test]
fn no_shipped_crate_has_a_circle_between_its_top_level_modules() {
    assert!(shipped_crates().len() >= 10);
    for folder in shipped_crates() {
        assert_eq!(in_circles(imports(&files(&folder.join("src"), &[]))), Imports::new(), "{}", folder.display());
    }
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    for way_back in
        ["use crate::a::A;", "use crate::{c, a::A};", "fn f(_: super::super::a::A) {}", "use crate::Exported;"]
    {
        let file = |module: &str, text: &str| (module.split('/').map(str::to_owned).collect(), text.to_owned());
        let mut files = vec![
            file("lib", "pub use self::a::{A, Exported};"),
            file("a", "use super::b;"),
            file("b", "// crate::a"),
            file("c", ""),
        ];
        assert!(in_circles(imports(&files)).is_empty());
        files.push(file("b/inner", way_back));
        assert_eq!(Vec::from_iter(in_circles(imports(&files)).into_keys()), ["a", "b"], "{way_back}");
    }
}

#[test]
fn each_layer_of_the_shared_crate_imports_only_those_before_it() {
    let rank =
        |name: &str| LAYERS.iter().position(|layer| *layer == name).unwrap_or_else(|| panic!("{name} is no layer"));
    for (layer, used) in imports(&files(&checkout().join("shared/core/src"), &[])) {
        assert!(used.iter().all(|other| rank(other) < rank(&layer)), "{layer} imports {used:?}");
    }
}

#[test]
fn no_source_names_the_engine_or_one_of_its_guards() {
    let forbidden = Regex::new(r"(?i)ledger|sweep|settle|tidemark_core::(engine|storage|operate)").unwrap();
    let is_a_source = |folder: &PathBuf| !["core", "cli", "monitor", "audit"].iter().any(|name| folder.ends_with(name));
    let folders = shipped_crates().into_iter().filter(is_a_source).map(|folder| folder.join("src"));
    for (module, text) in folders.flat_map(|folder| files(&folder, &[])) {
        // The names in stored cursors stay as they are.
        let line = text.lines().find(|line| forbidden.is_match(line) && !line.contains("#[serde(rename = "));
        assert_eq!(line, None, "{module:?}");
    }
    assert!(!forbidden.is_match(include_str!("example/doors.rs")));
}
