use std::time::Duration;

use super::*;
use crate::net::Runtime;

const ORG: &str =
    "orgs:\n  prod:\n    login_url: https://a.my.salesforce.com\n    client_id: id\n    client_secret: s3cret\n";

fn with_source(lines: &str) -> String {
    format!("{ORG}sources:\n  elf:\n    type: eventlogfile\n{lines}")
}

fn error_of(text: &str) -> String {
    Config::parse("t.yaml", text.as_bytes()).err().expect("the config was accepted").to_string()
}

async fn resolve(text: &str, needs: &[Need<'_>]) -> Result<Settings, ConfigError> {
    let runtime = Runtime::system();
    let resolver = Resolver { runtime: &runtime, aws: &Aws::new(runtime.clone()), cache: &SecretCache::default() };
    Config::parse("t.yaml", text.as_bytes())?.resolve(needs, &resolver).await
}

fn files(text: &str) -> EventLogFileConfig {
    Config::parse("t.yaml", text.as_bytes()).unwrap().outline.sources[0].settings().cloned().unwrap()
}

#[test]
fn the_settle_window_follows_the_interval_unless_set() {
    for (lines, seconds) in [
        ("", 300),
        ("    interval: Daily", 0),
        ("    settle_window: 0", 0),
        ("    interval: daily\n    settle_window: 90s", 90),
    ] {
        assert_eq!(files(&with_source(lines)).timing().settle_window, Duration::from_secs(seconds), "{lines}");
    }
}

#[test]
fn errors_name_the_file_the_line_and_the_remedy() {
    for (lines, expected) in [
        ("    lookbak: 1h", "t.yaml:9: sources.elf: unknown key `lookbak` (did you mean `lookback`?)"),
        ("    evry: 1h", "t.yaml:9: sources.elf: unknown key `evry` (did you mean `every`?)"),
        ("    every: soon", "t.yaml:9: sources.elf.every: `soon` is not a duration; write 90s"),
        ("    interval: Weekly", "t.yaml:9: sources.elf.interval: `Weekly` is not known; use one of: Hourly, Daily"),
        ("    org: prd", "t.yaml:9: sources.elf.org: there is no org `prd` (did you mean `prod`?)"),
        ("    event_types: [A]\n    exclude: [B]", "t.yaml:10: sources.elf.exclude: this has no effect without"),
        ("    event_types:\n      - A\n      - \"B' OR\"", "t.yaml:11: sources.elf.event_types.1: `B' OR` is not a"),
        ("    every: 1m\n    every: 2m", "t.yaml:10: `every` is already set on line 9"),
        ("    event_types: [*]", "t.yaml:9: this is not valid YAML"),
        ("    lookback: ${vault:x}", "t.yaml:9: sources.elf.lookback: a reference is of no known kind"),
        ("loki:", "t.yaml:9: loki: `url` is missing"),
        ("loki:\n  url: https://l\n  password: ''", "t.yaml:11: loki.password: the secret is empty"),
        ("loki:\n  url: https://u:p@l", "t.yaml:10: loki.url: the URL holds credentials"),
        ("loki:\n  url: https://l\n  labels: {slot: a}", "t.yaml:11: loki.labels.slot: Tidemark sets this label"),
        ("state: s3://bucket", "t.yaml:9: state: `s3://bucket` is not a place that can be used"),
    ] {
        let error = error_of(&with_source(lines));
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn oversized_files_are_refused() {
    assert!(error_of(&"#".repeat(LARGEST_FILE + 1)).contains("1 MB"));
    assert!(error_of(&"- ".repeat(200)).contains("128"));
    let laughs: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert!(error_of(&format!("a0: &a0 x\n{laughs}")).contains("aliases"));
}

#[test]
fn anchors_and_merges_work() {
    let text = format!("{ORG}sources:\n  a: &a {{type: apexlog, every: 2m}}\n  b: {{<<: *a, every: 3m}}");
    let sources = Config::parse("t.yaml", text.as_bytes()).unwrap().outline.sources;
    assert_eq!(sources.iter().map(|source| source.every().as_secs()).collect::<Vec<_>>(), [120, 180]);
}

#[tokio::test]
async fn only_the_needed_references_are_resolved() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("value");
    std::fs::write(&file, "7m\r\n").unwrap();
    let other = "  other:\n    type: apexlog\n    every: ${TIDEMARK_TEST_UNSET}";
    let text = with_source(&format!("    every: ${{file:{}}}\n{other}", file.display()));
    let settings = resolve(&text, &[Need::Source("elf")]).await.unwrap();
    assert_eq!(settings.sources[0].every(), Duration::from_mins(7));
    let error = resolve(&text, &[Need::Source("other")]).await.unwrap_err().to_string();
    assert!(
        error.starts_with("t.yaml:12: sources.other.every: the environment variable TIDEMARK_TEST_UNSET"),
        "{error}"
    );

    std::fs::write(&file, "hunter2").unwrap();
    let error = resolve(&text, &[Need::Source("elf")]).await.unwrap_err().to_string();
    assert!(error.contains("is not a duration") && !error.contains("hunter2"), "{error}");
    std::fs::write(&file, "\n").unwrap();
    assert!(resolve(&text, &[Need::Source("elf")]).await.unwrap_err().to_string().contains("is empty"));
}

#[tokio::test]
async fn a_resolved_value_is_neither_yaml_nor_a_reference() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("value");
    std::fs::write(&file, "a: [b # ${HOME}").unwrap();
    let text = format!("loki:\n  url: https://l/\n  bearer_token: $${{x}}${{file:{}}}", file.display());
    let loki = resolve(&text, &[Need::Loki]).await.unwrap().loki.unwrap();
    assert_eq!(loki.bearer_token.as_ref().unwrap().expose(), "${x}a: [b # ${HOME}");
    assert_eq!(loki.push_url().as_str(), "https://l/loki/api/v1/push");
}

#[test]
fn plain_http_warns_unless_it_is_loopback() {
    for (host, warnings) in [("loki.example.com", 1), ("127.0.0.1:3100", 0), ("localhost", 0), ("[::1]", 0)] {
        let config = Config::parse("t.yaml", format!("loki:\n  url: http://{host}").as_bytes()).unwrap();
        assert_eq!(config.warnings(&config.outline).len(), warnings, "{host}");
    }
}
