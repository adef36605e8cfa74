//! Keeps what is made from the presets in step with them: the manual's catalogue, and what the Terraform module knows.

use serde_json::{Value, json};

use super::{HttpSource, Preset};
use crate::config::Config;
use crate::config::schema::assert_generated;

const MARKER: &str = "<!-- The rest is generated from the presets: UPDATE_DOCS=1 tests/run --lib reference -->\n";

fn presets() -> impl Iterator<Item = Preset> {
    Preset::names().map(|name| Preset::named(name).unwrap())
}

fn section(preset: &Preset) -> String {
    let about = &preset.about;
    let mut parts = vec![format!("## {}\n\n{}.\n\n```yaml\n{}```", about.title, about.logs, preset.example())];
    parts.push(Vec::from_iter((1..).zip(&about.setup).map(|(number, step)| format!("{number}. {step}"))).join("\n"));
    let row = |(name, what): &(String, String)| {
        format!("\n| `{name}` | {what}{} |", if about.secret.contains(name) { " (a secret)" } else { "" })
    };
    let inputs = String::from_iter(preset.inputs().iter().map(row));
    parts.extend((!inputs.is_empty()).then(|| format!("| `with` | Is |\n|---|---|{inputs}")));
    parts.extend(preset.streams_in_words());
    parts.extend(
        (!about.notes.is_empty()).then(|| Vec::from_iter(about.notes.iter().map(|it| format!("- {it}"))).join("\n")),
    );
    format!("\n{}\n", parts.join("\n\n"))
}

#[test]
fn the_reference_of_presets_in_the_manual_is_up_to_date() {
    let row = |preset: Preset| {
        let [kept, pace] = ["retention", "pace"].map(|key| preset.setting(key).unwrap_or("not known").to_owned());
        let anchor = preset.about.title.to_lowercase().replace(' ', "-");
        format!("| [`{}`](#{anchor}) | {} | {kept} | {pace} |\n", preset.name, preset.about.logs)
    };
    let table = format!(
        "\n| `preset` | Reads | `retention` | `pace` |\n|---|---|---|---|\n{}",
        String::from_iter(presets().map(row))
    );
    let sections = String::from_iter(presets().map(|preset| section(&preset)));
    assert_generated("docs/presets.md", Some(MARKER), &(table + &sections));
}

/// The sets of inputs that the config takes beside these keys, the smallest first.
fn complete_inputs(preset: &Preset, keys: &str) -> Vec<Vec<String>> {
    let names = Vec::from_iter(preset.inputs().into_iter().map(|(name, _)| name));
    let subset =
        |bits: u32| Vec::from_iter((0..).zip(&names).filter(|(bit, _)| bits >> bit & 1 == 1).map(|it| it.1.clone()));
    let is_taken = |inputs: &Vec<String>| {
        let with = Value::from_iter(inputs.iter().map(|name| (name.clone(), "${VALUE}")));
        let text = format!("sources:\n  it: {{type: http, preset: {}, with: {with}, {keys}}}", preset.name);
        Config::parse("", text.as_bytes()).is_ok()
    };
    let mut sets = Vec::from_iter((0..1 << names.len()).map(subset).filter(is_taken));
    sets.sort_by_key(Vec::len);
    sets
}

#[test]
fn the_reference_of_presets_in_the_terraform_module_is_up_to_date() {
    let line = |preset: Preset| {
        let (url, login) = ("url: '${URL}',", "headers: {X-Key: '${KEY}'}");
        let contexts =
            [("with", ""), ("with+url", url), ("with+login", login), ("with+url+login", &format!("{url} {login}"))];
        let complete =
            Value::from_iter(contexts.map(|(context, keys)| (context, json!(complete_inputs(&preset, keys)))));
        let known = json!({
            "inputs": Vec::from_iter(preset.about.with.keys()), "secret": preset.about.secret, "complete": complete,
            "streams": preset.streams(), "reads": preset.usual_streams(), "main": preset.about.main,
        });
        format!("  \"{}\": {known}", preset.name)
    };
    let lines = Vec::from_iter(presets().map(line)).join(",\n");
    assert_generated("infra/modules/config/presets.json", None, &format!("{{\n{lines}\n}}\n"));
}

#[test]
fn every_file_is_a_preset_whose_example_and_streams_pass_the_checks() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/config/http/presets")).unwrap();
    let mut files = Vec::from_iter(files.map(|file| file.unwrap().file_name().into_string().unwrap()));
    files.sort();
    assert_eq!(files, Vec::from_iter(Preset::names().map(|name| format!("{name}.yaml"))));

    for preset in presets() {
        let streams =
            Some(preset.streams()).filter(|all| !all.is_empty()).map(|all| format!("  streams: {}\n", json!(all)));
        let block = preset.example() + &streams.unwrap_or_default();
        let text = block.lines().fold("sources:\n".to_owned(), |text, line| format!("{text}  {line}\n"));
        let config = Config::parse(preset.name, text.as_bytes()).unwrap_or_else(|error| panic!("{error}"));
        let source = &config.outline.sources[0];
        assert_eq!(source.settings::<HttpSource>().unwrap().feeds().count(), preset.streams().len().max(1));
        // The Terraform module cannot see a preset's sweeps, and keeps the ledger for the usual time.
        assert_eq!(source.ledger_life(), crate::config::Sweeps::default().ledger_life(), "{}", preset.name);
        assert!(preset.about.secret.iter().all(|name| preset.about.with.contains_key(name)), "{}", preset.name);
    }
}
