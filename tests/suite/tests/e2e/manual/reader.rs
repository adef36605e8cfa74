//! Someone who follows a guide from top to bottom, with stand-ins in place of its example hosts.

use std::collections::{BTreeMap, VecDeque};
use std::process::Command;
use std::{env, fs, thread};

use serde_json::{Map, Value, json};
use tidemark_tests::process::{binary, isolated};
use tidemark_tests::world::{Finished, World};

use super::page::{Block, Page, found};
use crate::deployment::tools::in_checkout;

/// Fails its test if a block of the page is left over.
pub(super) struct Reader {
    pub world: World,
    /// What takes the place of a host or a port that the page names.
    pub replaced: BTreeMap<&'static str, String>,
    pub variables: BTreeMap<&'static str, String>,
    blocks: VecDeque<Block>,
}

impl Reader {
    /// For a guide that adds to a config which the reader already has, here the world's.
    pub(super) fn with_config(path: &str, world: World) -> Self {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let org = &world.config["orgs"]["prod"];
        let replaced = BTreeMap::from([
            ("https://loki.example.com", text(&world.config["loki"]["url"])),
            ("https://example.my.salesforce.com", text(&org["login_url"])),
        ]);
        let variables = BTreeMap::from([
            ("SF_CLIENT_ID", text(&org["client_id"])),
            ("SF_CLIENT_SECRET", text(&org["client_secret"])),
        ]);
        fs::create_dir(world.folder().join("samples")).unwrap();
        fs::copy(in_checkout("samples/Login.csv"), world.folder().join("samples/Login.csv")).unwrap();
        world.write("tidemark.yaml", world.config_text());
        Self { world, replaced, variables, blocks: Page::read(path).blocks.into() }
    }

    /// For a guide that starts from nothing.
    pub(super) fn new(path: &str) -> Self {
        let mut reader = Self::with_config(path, World::in_real_time(""));
        reader.world.config = json!({});
        fs::remove_file(reader.world.folder().join("tidemark.yaml")).unwrap();
        reader
    }

    #[track_caller]
    pub(super) fn take(&mut self, language: &str) -> Block {
        let mut block = self.blocks.pop_front().expect("a further block");
        assert_eq!(block.language, language, "{}", block.text);
        block.text = self.replaced.iter().fold(block.text, |text, (written, local)| text.replace(written, local));
        block
    }

    /// Passes over a shell block that no test can run, and that `docs/testing.md` owns up to.
    #[track_caller]
    pub(super) fn pass_over(&mut self, program: &str) {
        let script = self.take("sh").text;
        assert!(script.starts_with(program), "{script}");
    }

    /// Leaves the rest of the page to another test.
    pub(super) fn stop(mut self) {
        self.blocks.clear();
    }

    /// Puts each top-level key of the next block into `tidemark.yaml`.
    #[track_caller]
    pub(super) fn save_config(&mut self) {
        for (key, value) in serde_saphyr::from_str::<Map<String, Value>>(&self.take("yaml").text).unwrap() {
            match value {
                Value::Object(sources) if key == "sources" => {
                    self.world.sources = sources.iter().map(|(name, source)| format!("{name}: {source}\n")).collect();
                }
                value => self.world.config[&key] = value,
            }
        }
        let config = self.world.config_text();
        let hosts = found(r"://([^:/]+)", &config);
        assert!(hosts.iter().all(|host| *host == "127.0.0.1"), "one of {hosts:?} has no stand-in");
        self.world.write("tidemark.yaml", config);
    }

    /// Runs the next block, and gives what it printed, which must be what the page shows.
    #[track_caller]
    pub(super) fn run(&mut self, status: i32) -> String {
        let block = self.take("sh");
        let printed = self.run_own(&block.text, status);
        block.assert_printed(&printed);
        printed
    }

    /// Runs what the page asks for in words, or what shows that it is right.
    #[track_caller]
    pub(super) fn run_own(&self, script: &str, status: i32) -> String {
        let printed = Finished::of(&mut self.shell(script)).assert_status(status).stdout;
        println!("$ {script}\n{printed}");
        printed
    }

    pub(super) fn shell(&self, script: &str) -> Command {
        let mut shell = isolated("/bin/sh");
        shell.current_dir(self.world.folder()).env("PATH", path_with_tidemark()).envs(&self.variables);
        shell.args(["-euc", &format!("exec 2>&1\n{script}")]);
        shell
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        assert!(self.blocks.is_empty() || thread::panicking(), "no test follows {:#?}", self.blocks);
    }
}

/// As after `cargo install`.
pub(super) fn path_with_tidemark() -> String {
    format!("{}:{}", binary("tidemark").parent().unwrap().display(), env::var("PATH").unwrap())
}
