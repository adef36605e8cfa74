//! `tidemark check`.

use tidemark_tests::process::command;

const CONFIG: &str = "state: dynamodb://tidemark
loki:
  url: https://loki.example.com
  bearer_token: ${aws-sm:tidemark/loki#token}
orgs:
  prod:
    login_url: https://example.my.salesforce.com
    client_id: id
    client_secret: ${SF_SECRET}
sources:
  elf:
    type: eventlogfile
";

fn check(config: &str, variables: &[(&str, &str)]) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("tidemark.yaml"), config).unwrap();
    let mut command = command("tidemark");
    command.current_dir(&folder).env("AWS_ENDPOINT_URL", "http://127.0.0.1:1").envs(variables.iter().copied());
    let output = command.arg("check").output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_config_that_names_aws_is_checked_without_it() {
    assert_eq!(check(CONFIG, &[("SF_SECRET", "x")]), (Some(0), "tidemark.yaml is valid. Sources: elf\n".to_owned()));
}

#[test]
fn a_variable_that_is_unset_here_is_a_warning_and_an_empty_one_an_error() {
    let (status, text) = check(CONFIG, &[]);
    assert!(status == Some(0) && text.contains("warning: tidemark.yaml:9:") && text.contains("SF_SECRET"), "{text}");
    let (status, text) = check(CONFIG, &[("SF_SECRET", "")]);
    assert!(status == Some(2) && text.contains("tidemark.yaml:9:") && text.contains("empty"), "{text}");
}

#[test]
fn a_mistake_exits_with_2_and_names_its_line() {
    let (status, text) = check(&format!("{CONFIG}    every: ${{EVERY}}\n"), &[("EVERY", "often")]);
    assert!(status == Some(2) && text.contains("tidemark.yaml:13: sources.elf.every"), "{text}");
    let (status, text) = check(CONFIG, &[("TIDEMARK_CONFIG", "elsewhere.yaml")]);
    assert!(status == Some(2) && text.contains("cannot read the config elsewhere.yaml"), "{text}");
}
