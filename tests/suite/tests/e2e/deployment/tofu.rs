//! Runs OpenTofu on a private copy of `infra/`, with no way off this machine.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use tidemark_tests::aws::Aws;
use tidemark_tests::process::isolated;
use tidemark_tests::world::Finished;

use super::applied::Applied;
use super::tools::{in_checkout, installed, python};

pub(crate) struct Tofu {
    program: PathBuf,
    endpoint: String,
    /// Stands for the checkout.
    folder: TempDir,
    root: &'static str,
}

impl Tofu {
    /// `root` is the root module's folder, from the checkout.
    pub(crate) fn new(root: &'static str, aws: &Aws) -> Self {
        let (tools, folder) = (installed("tofu").join("env"), TempDir::new().unwrap());
        copy_modules(&in_checkout("infra"), &folder.path().join("infra"));
        let tofu = Self { program: tools.join("bin/tofu"), endpoint: aws.endpoint(), folder, root };
        // A provider is used where it lies, which spares hashing 1.3 GB. The mirror, which has none, is the only
        // other place to look.
        let providers = tools.join("plugins/registry.terraform.io/hashicorp");
        let [aws, grafana] = ["aws", "grafana"].map(|name| folder_of_only_file(&providers.join(name)));
        let (overrides, mirror) =
            (format!("\"hashicorp/aws\" = {aws:?}\n\"grafana/grafana\" = {grafana:?}"), tofu.path("infra"));
        let places = format!("dev_overrides {{\n{overrides}\n}}\nfilesystem_mirror {{ path = {mirror:?} }}");
        tofu.write("tofurc", format!("provider_installation {{\n{places}\n}}\n"));
        tofu
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn set_variables(&self, variables: Value) {
        self.write(&format!("{}/terraform.tfvars.json", self.root), variables.to_string());
    }

    /// Zips that hold no function.
    pub(crate) fn add_zips(&self, functions: &[&str], architecture: &str) {
        let content = self.write("dist/bootstrap", "");
        for function in functions {
            let zip = self.path(&format!("dist/tidemark-{function}-1.2.3-{architecture}.zip"));
            Finished::of(python().args(["-m", "zipfile", "--create"]).arg(zip).arg(&content)).assert_status(0);
        }
    }

    /// moto is served without TLS, which these policies forbid. They can only be planned.
    pub(crate) fn leave_out_the_bucket_policies(&self) {
        let none = "resource \"aws_s3_bucket_policy\" \"this\" {\n  count = 0\n}\n";
        for module in ["infra", "infra/modules/archive"] {
            self.write(&format!("{module}/plain_http_override.tf"), none);
        }
    }

    fn command(&self) -> Command {
        let mut command = isolated(&self.program);
        // The proxy catches any call that does not follow the endpoint.
        command.envs(["AWS_ENDPOINT_URL", "HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, &self.endpoint)));
        command.envs([("CHECKPOINT_DISABLE", "1"), ("TF_INPUT", "0"), ("TF_CLI_ARGS", "-no-color")]);
        command.env("HOME", self.folder.path()).env("TF_CLI_CONFIG_FILE", self.path("tofurc"));
        command.current_dir(self.path(self.root));
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Finished {
        Finished::of(self.command().args(arguments))
    }

    #[track_caller]
    pub(crate) fn succeed(&self, arguments: &[&str]) -> String {
        self.run(arguments).assert_status(0).stdout
    }

    /// What a plan that must fail says, without its line breaks.
    #[track_caller]
    pub(crate) fn refusal(&self) -> String {
        self.run(&["plan"]).assert_status(1).stderr.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub(crate) fn plan(&self) -> Applied {
        self.succeed(&["plan", "-out=plan"]);
        Applied::read(&self.show(&["plan"])["planned_values"])
    }

    #[track_caller]
    pub(crate) fn apply(&self) -> Applied {
        self.succeed(&["apply", "-auto-approve"]);
        self.state()
    }

    pub(crate) fn state(&self) -> Applied {
        Applied::read(&self.show(&[])["values"])
    }

    #[track_caller]
    pub(crate) fn assert_plan_is_empty(&self) {
        let Finished { status, stdout, stderr } = self.run(&["plan", "-detailed-exitcode"]);
        let changes: Vec<_> = stdout.lines().filter(|line| !line.contains("Refreshing state")).collect();
        assert_eq!(status, Some(0), "{}\n{stderr}", changes.join("\n"));
    }

    /// Gives what it printed.
    #[track_caller]
    pub(crate) fn assert_destroys(&self) -> String {
        let log = self.succeed(&["destroy", "-auto-approve"]);
        assert_eq!(self.succeed(&["state", "list"]), "");
        log
    }

    fn show(&self, file: &[&str]) -> Value {
        serde_json::from_str(&self.succeed(&[&["show", "-json"], file].concat())).unwrap()
    }
}

/// Takes no state or variables, which a developer's own deployment may have left there.
fn copy_modules(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() && !name.starts_with('.') {
            copy_modules(&entry.path(), &to.join(name));
        } else if entry.path().is_file()
            && !["tfstate", "tfvars", "override.tf", ".lock."].iter().any(|it| name.contains(it))
        {
            fs::copy(entry.path(), to.join(name)).unwrap();
        }
    }
}

fn folder_of_only_file(folder: &Path) -> PathBuf {
    let inside = fs::read_dir(folder).unwrap().next().expect("a provider").unwrap().path();
    if inside.is_dir() { folder_of_only_file(&inside) } else { folder.to_owned() }
}
