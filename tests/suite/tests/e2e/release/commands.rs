//! Every command and flag, with its exit status and the JSON that it prints.

use std::fs;
use std::process::{Command, Stdio};

use jiff::Timestamp;
use serde_json::{Value, json};
use tidemark_standins::salesforce::LogFile;
use tidemark_standins::{Fault, any_request};
use tidemark_tests::aws::Aws;
use tidemark_tests::process::ChildGuard;
use tidemark_tests::world::{Finished, World, days, hours, mins, wait_until};

use super::frozen::{assert_frozen, blurred};
use super::log::{Log, Record, Standin, backlog, file, shown};

const LONG_AGO: &str = "2026-06-01T12:00:00Z";

struct Session {
    world: World,
    files: Log,
    api: Log,
    transcript: Vec<Value>,
}

impl Session {
    fn new() -> Self {
        let mut world = World::in_real_time("");
        let [files, api] = ["hourly", "integer_keyed"].map(|name| Log::join(&mut world, name, None));
        for log in [&files, &api] {
            log.add(&backlog(log.case, 1..=3, world.now()));
        }
        Self { world, files, api, transcript: Vec::new() }
    }

    /// Runs a command, of which the exit status is frozen, and with `--json` the output too.
    fn run(&mut self, line: &str) -> Finished {
        self.run_with(line, line.contains("--json"), |_| {})
    }

    fn run_with(&mut self, line: &str, prints_json: bool, adjust: impl FnOnce(&mut Command)) -> Finished {
        let mut command = self.world.command(&line.split(' ').collect::<Vec<_>>());
        adjust(&mut command);
        let finished = Finished::of(&mut command);
        println!("$ tidemark {line}\n{:.600}{:.600}", finished.stdout, finished.stderr);
        let mut step = json!({"command": line, "status": finished.status});
        if prints_json {
            let values = serde_json::Deserializer::from_str(&finished.stdout).into_iter();
            step["prints"] = blurred(values.map(Result::<Value, _>::unwrap).collect());
        }
        self.transcript.push(step);
        finished
    }

    #[track_caller]
    fn assert_frozen(&self, name: &str) {
        assert_frozen(&format!("commands/{name}.jsonl"), &self.transcript);
    }
}

fn long_ago(session: &Session) -> Vec<Record> {
    backlog(session.files.case, 5..=6, LONG_AGO.parse().unwrap())
}

#[test]
fn a_config_is_written_found_and_checked() {
    let mut session = Session::new();
    let bucket = Aws::connect().create_bucket();
    bucket.put("tidemark.yaml", session.world.config_text());
    session.world.write("bad.yaml", "sorces: {}");

    for line in ["--version", "--help", "check", "schema", "doctor", "nonsense", "run --nonsense", "run nobody"] {
        session.run(line);
    }
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        assert!(session.run(&format!("completions {shell}")).stdout.contains("quarantine"));
    }
    for line in ["init", "init --config new.yaml", "-c new.yaml check", "check --config bad.yaml", "run -c absent.yaml"]
    {
        session.run(line);
    }
    session.run_with("check", false, |command| _ = command.env("TIDEMARK_CONFIG", "bad.yaml"));
    session.run_with("check -c tidemark.yaml", false, |command| _ = command.env("TIDEMARK_CONFIG", "bad.yaml"));
    let in_s3 = format!("s3://{}/tidemark.yaml", bucket.name());
    session.run_with("check", false, |command| _ = command.env("TIDEMARK_CONFIG", in_s3));

    session.assert_frozen("config");
}

#[test]
fn feeds_are_polled_and_their_health_is_shown() {
    let mut session = Session::new();

    for line in [
        "status --json",
        "run hourly --feed Login --budget 90s --json",
        "run hourly integer_keyed --json",
        "run",
        "status",
        "status --json",
        "state show",
        "state show --json",
        "state show hourly:* --json",
    ] {
        session.run(line);
    }
    session.run_with("state show --json", true, |command| _ = command.env("TIDEMARK_STATE", "elsewhere"));
    session.files.add(&[Record::new(9, session.world.now() - mins(10))]);
    session.world.config["orgs"]["prod"]["api_reserve"] = json!("50%");
    session.world.salesforce.configure(|settings| settings.api_calls_by_others = 60_000);
    let Standin::Api(api) = &session.api.standin else { unreachable!() };
    api.traffic().fault_every(any_request, Fault::status(401, "no"));
    for line in ["run hourly --json", "run integer_keyed --json", "run", "run", "status --json", "doctor"] {
        session.run(line);
    }
    session.world.config["state"] = json!("dynamodb://never-created");
    session.run("run");
    session.run("status");

    session.assert_frozen("polling");
}

#[test]
fn watch_polls_again() {
    let mut world = World::in_real_time("");
    let log = Log::join(&mut world, "integer_keyed", None);
    world.sources = world.sources.replace("type: http", "type: http, every: 1s");
    let _watch = ChildGuard::spawn(world.command(&["run", "--watch"]).stdout(Stdio::null()));

    for number in 1..=2 {
        log.add(&[Record::new(number, world.now() - mins(1))]);
        wait_until("the record is delivered", || shown(&world).contains(&number));
    }
}

#[test]
fn checkpoints_are_mended() {
    let mut session = Session::new();
    session.run("run");

    for (wild, remedy) in [(900_000, "ack"), (500_000, "confirm")] {
        session.api.add(&[Record::new(wild, session.world.now() - mins(1))]);
        session.run("run integer_keyed --json");
        session.run("status --json");
        session.run(&format!("state {remedy} integer_keyed"));
        session.run("run integer_keyed --json");
    }
    for line in [
        "state set integer_keyed nonsense",
        "state set integer_keyed -5",
        "state set nobody 1",
        "state set hourly:Login 2026-07-01T00:00:00Z",
        "state confirm hourly:Login",
        "state delete hourly:Login",
        "state show hourly:* --json",
        "run hourly --json",
    ] {
        session.run(line);
    }

    session.assert_frozen("state");
}

#[test]
fn the_quarantine_is_listed_shown_and_replayed() {
    let mut session = Session::new();
    session.api.add(&long_ago(&session)[1..]);
    session.run("run integer_keyed --json");

    session.run("quarantine list");
    let listed: Value = serde_json::from_str(&session.run("quarantine list --json").stdout).unwrap();
    let id = &listed[0]["id"].as_str().unwrap()[..12];
    session.run_with("quarantine list --json", true, |command| _ = command.env("TIDEMARK_QUARANTINE", "elsewhere"));
    session.run_with("quarantine show", true, |command| _ = command.arg(id));
    let raw = session.run_with("quarantine show --raw", false, |command| _ = command.arg(id));
    assert_eq!(raw.json_lines().iter().map(|line| &line["name"]).collect::<Vec<_>>(), ["record-005", "record-006"]);
    session.run("quarantine show nothing");
    session.run("quarantine replay");
    session.world.loki.configure(|settings| settings.max_age = days(36_500));
    (session.world.config["loki"]["max_age"], session.world.config["loki"]["slots"]) = (json!("36500d"), json!(0));
    session.run_with("quarantine replay", false, |command| _ = command.arg(id));
    session.run("quarantine list --json");

    session.assert_frozen("quarantine");
}

#[test]
fn saved_files_and_history_are_sent() {
    let mut session = Session::new();
    let (old, new) = (long_ago(&session), backlog(session.files.case, 7..=8, session.world.now()));
    session.world.write("old.csv", file(&old, days(0)));
    session.world.write("new.csv", file(&new, days(0)));
    let no_config = session.world.folder().join("empty");
    fs::create_dir(&no_config).unwrap();
    let hour: Timestamp = LONG_AGO.parse().unwrap();
    session.world.salesforce.add_file(LogFile::hourly("Login", hour, file(&old, days(0))).created(hour + hours(1)));

    for line in ["ship ../old.csv", "ship ../old.csv --event-type Other"] {
        session.run_with(line, true, |command| _ = command.current_dir(&no_config));
    }
    for line in [
        "ship new.csv --source hourly",
        "ship new.csv old.csv",
        "ship",
        "backfill hourly",
        "backfill integer_keyed --from 2026-06-01",
        "backfill hourly --from 2026-06-01 --to 2026-06-02 --dry-run",
        "backfill hourly --from 2026-06-01 --to 2026-06-02T00:00:00Z --feed Login --budget 90s --json",
        "backfill hourly --from 2026-06-01 --to 2026-06-02 --json",
    ] {
        session.run(line);
    }

    session.assert_frozen("history");
}

#[test]
fn a_config_and_checkpoints_are_imported() {
    let mut session = Session::new();
    let org = "{login_url: 'https://example.my.salesforce.com', auth_mode: client_credentials, client_id: a, client_secret: b}";
    let rest = "sources: {eventlogfile: {enabled: false}, apexlog: {enabled: true}}\nsink: {loki: {url: 'https://loki.example.com'}}";
    session.world.write("old.yaml", format!("salesforce: {org}\n{rest}"));
    session.world.write("old.json", r#"{"apexlog": "2026-07-01T10:00:00Z"}"#);
    session.world.sources = "apexlog: {type: apexlog}".to_owned();

    let printed = session.run("import sf2loki old.yaml").stdout;
    session.world.write("new.yaml", printed);
    for line in
        ["check -c new.yaml", "import sf2loki old.yaml --state old.json", "import sf2loki old.yaml --state old.json"]
    {
        session.run(line);
    }

    assert!(session.world.checkpoints.get("apexlog")["cursor"].is_string());
    session.assert_frozen("import");
}
