//! Plays Lambda and the scheduler for what was applied: its zips, environments, timeouts and payloads.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;
use tidemark_standins::{Server, serve};
use tidemark_tests::aws::Aws;
use tidemark_tests::emulator::Emulator;
use tidemark_tests::process;
use tidemark_tests::world::Finished;

use super::applied::{Applied, embedded, text};
use super::policy::{Recorder, WHO_AM_I, allows, named};
use super::tools::python;

pub(super) struct Function {
    pub emulator: Emulator,
    pub policy: Value,
    recorder: Arc<Recorder>,
    _proxy: Server,
    _task: TempDir,
}

impl Function {
    fn start(applied: &Applied, function: &Value, root: &Path, aws: &Aws) -> Self {
        let (task, zip) = (TempDir::new().unwrap(), root.join(text(&function["filename"])));
        assert_eq!(function["code_sha256"], function["source_code_hash"], "Lambda holds another zip");
        Finished::of(python().args(["-m", "zipfile", "--extract"]).arg(zip).arg(task.path())).assert_status(0);
        let bootstrap = task.path().join("bootstrap");
        // Python restores no modes. The packaging's own test checks this one.
        fs::set_permissions(&bootstrap, fs::Permissions::from_mode(0o755)).unwrap();

        let recorder =
            Arc::new(Recorder { aws: aws.clone(), calls: Default::default(), overwritten: Default::default() });
        let proxy = serve(recorder.clone());
        let (endpoint, variables) = (proxy.url(), function["environment"][0]["variables"].as_object().unwrap());
        let variables = variables.iter().map(|(name, value)| (name.as_str(), text(value)));
        let environment: Vec<_> = variables.chain([("AWS_ENDPOINT_URL", endpoint.as_str())]).collect();
        let emulator = Emulator::start(bootstrap, &environment, function["timeout"].as_u64().unwrap());
        Self { emulator, policy: applied.policy_of(&function["role"]), recorder, _proxy: proxy, _task: task }
    }

    pub(super) fn calls(&self) -> BTreeSet<(String, String)> {
        self.recorder.calls.lock().clone()
    }

    /// Each call so far is allowed, and it has read every secret that it may.
    pub(super) fn assert_keeps_to_its_policy(&self, name: &str) {
        let calls = self.calls();
        for (action, resource) in calls.iter().filter(|(action, _)| action != WHO_AM_I) {
            assert!(allows(&self.policy, action, resource), "{name} may not {action} on {resource}");
        }
        let is_secret = |arn: &str| arn.starts_with("arn:aws:secretsmanager:") || arn.starts_with("arn:aws:ssm:");
        let secrets = named(&self.policy, "Resource").into_iter().filter(|arn| is_secret(arn));
        let read = calls.iter().filter(|(_, resource)| is_secret(resource));
        assert_eq!(secrets.count(), read.count(), "{name} may read a secret that it does not need");
    }

    pub(super) fn overwritten(&self) -> BTreeSet<String> {
        self.recorder.overwritten.lock().clone()
    }
}

pub(super) struct Stack {
    /// By name.
    pub functions: BTreeMap<String, Function>,
    /// Each schedule's function and payload.
    schedules: BTreeMap<String, (String, Value)>,
    operator: Operator,
}

/// The `tidemark` command, with nothing but the module's output to go by.
pub(super) struct Operator(BTreeMap<String, String>);

impl Operator {
    pub(super) fn of(applied: &Applied, aws: &Aws) -> Self {
        let mut environment = applied.output("tidemark")["cli_environment"].clone();
        environment["AWS_ENDPOINT_URL"] = aws.endpoint().into();
        Self(serde_json::from_value(environment).unwrap())
    }

    pub(super) fn run(&self, arguments: &[&str]) -> Finished {
        Finished::of(process::command("tidemark").envs(&self.0).args(arguments))
    }
}

impl Stack {
    /// `root` is the folder that the apply ran in.
    pub(super) fn start(applied: &Applied, root: &Path, aws: &Aws) -> Self {
        let name = |function: &Value| text(&function["function_name"]).to_owned();
        let functions = applied.all("aws_lambda_function").into_iter();
        let schedules = applied.all("aws_scheduler_schedule").into_iter().map(|schedule| {
            let target = &schedule["target"][0];
            let function = applied.find("aws_lambda_function", "arn", text(&target["arn"]));
            (text(&schedule["name"]).to_owned(), (name(function), embedded(&target["input"])))
        });
        Self {
            operator: Operator::of(applied, aws),
            functions: functions.map(|it| (name(it), Function::start(applied, it, root, aws))).collect(),
            schedules: schedules.collect(),
        }
    }

    pub(super) fn cli(&self, arguments: &[&str]) -> Finished {
        self.operator.run(arguments)
    }

    /// Fires the schedule whose name starts like this, and gives the function's reply.
    #[track_caller]
    pub(super) fn tick(&self, schedule: &str) -> Value {
        let (_, (function, payload)) = self.schedules.iter().find(|(name, _)| name.starts_with(schedule)).unwrap();
        self.functions[function].emulator.invoke(payload.clone())
    }
}
