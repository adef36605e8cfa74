//! The README and Getting started, as a newcomer follows them.

use std::fs::{self, File};

use tempfile::TempDir;
use tidemark_standins::Saas;
use tidemark_standins::saas::{Event, Product, account};
use tidemark_tests::process::command;
use tidemark_tests::world::{Finished, mins};

use super::page::{Block, Page, found};
use super::reader::{Reader, path_with_tidemark};

/// `tests/tools/check-install` runs this.
const INSTALL: &str = "cargo install --locked --path functions/cli\n";

#[test]
fn the_readme_ships_the_sample_and_then_runs_a_preset() {
    let mut reader = Reader::new("README.md");
    let first = reader.take("sh").text;
    let printed = reader.run_own(first.strip_prefix(INSTALL).unwrap(), 0);
    assert_eq!(found(r"(sample-\d+)", &printed).len(), 5);

    let okta = Saas::new(reader.world.standin_clock(), Product::Okta);
    let server = okta.serve();
    okta.add(Product::Okta.streams()[0], (1..=3).map(|number| Event::new(number, reader.world.now() - mins(5))));
    reader.replaced.insert("https://example.okta.com", server.url());
    reader.variables.insert("OKTA_TOKEN", account::TOKEN.to_owned());
    reader.save_config();
    reader.run(0);
    reader.world.assert_shown("displayMessage", ["probe-1-end", "probe-2-end", "probe-3-end"]);
    reader.pass_over("tests/run");
}

/// Types each script into one sandbox, and gives what it printed and its status.
fn in_the_sandbox(scripts: &[String]) -> Vec<(String, i32)> {
    let (folder, typed) = (TempDir::new().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let steps = scripts.iter().map(|script| format!("(set -e\n{script}) 2>&1\necho \"[status $?]\"\n"));
    fs::write(&typed, String::from_iter(steps)).unwrap();
    let mut demo = command("demo");
    demo.arg("sandbox").current_dir(&folder).stdin(File::open(&typed).unwrap());
    // The sandbox must not follow the variable to a deployment.
    demo.env("PATH", path_with_tidemark()).env("TIDEMARK_CONFIG", "production.yaml");

    let printed = Finished::of(&mut demo).assert_status(0).stdout;

    println!("{printed}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0, "the sandbox removes its folder");
    let steps = found(r"(?s)(.*?\[status \d+)\]", &printed).into_iter().map(|it| it.rsplit_once("[status ").unwrap());
    steps.map(|(text, status)| (text.to_owned(), status.parse().unwrap())).collect()
}

#[test]
fn getting_started_goes_from_a_preset_to_a_report_in_the_sandbox() {
    let blocks = Page::read("docs/getting-started.md").blocks;
    let (opening, steps) = blocks.split_first().unwrap();
    assert_eq!(opening.text, format!("{INSTALL}cargo demo sandbox\n"));
    let script = |block: &Block| match &*block.language {
        "yaml" => format!("cat > tidemark.yaml <<'END'\n{}END\n", block.text),
        _ => block.text.clone(),
    };
    let files = ["cat ann.csv", "cat report.html"].map(str::to_owned);

    let results = in_the_sandbox(&Vec::from_iter(steps.iter().map(script).chain(files)));

    let [of_steps @ .., (export, 0), (report, 0)] = &results[..] else { panic!("a file was not written") };
    assert_eq!(of_steps.len(), steps.len());
    for (block, (printed, status)) in steps.iter().zip(of_steps) {
        block.assert_printed(printed);
        assert_eq!(*status, i32::from(printed.contains("MISSING: ")), "{}", block.text);
    }
    assert_eq!(found(r#","(\w+)@example\.com","#, export), ["ann"; 48]);
    assert!(report.contains("compared 240 records") && report.contains("3 records had been missing"));
}
