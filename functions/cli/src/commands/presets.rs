//! `tidemark presets`.

use serde_json::{Value, json};
use tidemark_core::config::Preset;
use tidemark_core::model::Error;

use super::Exit;
use crate::output::{self, Report::Stdout};

const UNTRIED: &str =
    "Each preset follows its vendor's documents and is tested against a stand-in. None has met its live service.";

pub(super) fn presets(name: Option<&str>, as_json: bool) -> Result<Exit, Error> {
    let all = || Preset::names().map(Preset::named).collect::<Result<Vec<_>, _>>();
    match (name.map(Preset::named).transpose()?, as_json) {
        (Some(preset), true) => Stdout.json(&described(&preset)),
        (Some(preset), false) => show(&preset),
        (None, true) => Stdout.json(&Value::from_iter(all()?.iter().map(described))),
        (None, false) => {
            let row = |it: &Preset| [it.name.to_owned(), it.about.title.clone(), it.about.logs.clone()];
            output::table(
                [["PRESET", "SERVICE", "READS"].map(str::to_owned)].into_iter().chain(all()?.iter().map(row)).collect(),
            );
            Stdout.blank();
            Stdout.wrapped("", &format!("`tidemark presets NAME` shows how to set one up. {UNTRIED}"));
        }
    }
    Ok(Exit::Fine)
}

fn described(preset: &Preset) -> Value {
    let about = &preset.about;
    let input =
        |(name, what): (String, String)| json!({"name": name, "about": what, "secret": about.secret.contains(&name)});
    json!({
        "name": preset.name, "title": about.title, "reads": about.logs, "setup": about.setup, "notes": about.notes,
        "with": Value::from_iter(preset.inputs().into_iter().map(input)),
        "streams": preset.streams(), "default_streams": preset.usual_streams(), "main_stream": about.main,
        "retention": preset.setting("retention"), "pace": preset.setting("pace"),
        "config": under_sources(preset), "definition": preset.definition,
    })
}

pub(super) fn under_sources(preset: &Preset) -> String {
    preset.example().lines().fold("sources:\n".to_owned(), |text, line| format!("{text}  {line}\n"))
}

fn show(preset: &Preset) {
    let (about, heading) = (&preset.about, |text: &str| ["", text].iter().for_each(|line| Stdout.line(line)));
    Stdout.wrapped("", &format!("{}: {}.", about.title, about.logs));
    heading("Set-up:");
    (1..).zip(&about.setup).for_each(|(number, step)| Stdout.wrapped(&format!("  {number}. "), step));
    heading("Config to paste:");
    Stdout.blank();
    under_sources(preset).lines().for_each(|line| Stdout.line(line));
    if !about.with.is_empty() {
        heading("Inputs, under `with`:");
        let row = |(name, what): (String, String)| {
            let secret = if about.secret.contains(&name) { " (a secret)" } else { "" };
            [format!("  {name}"), what + secret]
        };
        output::table(preset.inputs().into_iter().map(row).collect());
    }
    heading("Notes:");
    let notes = preset.streams_in_words().into_iter().chain(about.notes.clone()).chain([UNTRIED.to_owned()]);
    notes.for_each(|note| Stdout.wrapped("  - ", &note));
    heading("Definition, any of whose keys under `source` your own override:");
    Stdout.blank();
    preset.definition.lines().skip_while(|line| !is_of_the_api(line)).for_each(|line| Stdout.line(line));
}

/// What comes before has been shown in words.
fn is_of_the_api(line: &str) -> bool {
    ["defaults:", "main:", "reads:", "streams:", "source:"].iter().any(|key| line.starts_with(key))
}
