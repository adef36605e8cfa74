//! From sf2loki's config and state file to ours.

mod block;
mod connections;
mod globs;
mod overrides;
mod reasons;
mod sources;
mod state;
mod topics;
mod transforms;
mod wildcards;

use serde_json::{Map, Value, json};
use tidemark_core::config::{Config, yaml_as_json};
use tidemark_core::model::Error;

use self::block::{Block, Notes};
use self::sources::OrgSources;
pub(crate) use self::state::seeds;

/// For a config that has no `orgs:`.
const ONLY_ORG: &str = "default";

pub(crate) struct Converted {
    pub yaml: String,
    /// Each setting that has no equivalent, or now works otherwise. They never hold a secret.
    pub notes: Vec<String>,
    /// Why `check` would refuse `yaml`. A transform that cannot be converted ends here, and is not left out.
    pub flaw: Option<String>,
    /// In the order of the orgs.
    pub sources: Vec<OrgSources>,
}

/// `origin` names the file in errors.
pub(crate) fn convert(origin: &str, bytes: &[u8]) -> Result<Converted, Error> {
    let (mut tree, notes) = (yaml_as_json(origin, bytes)?, Notes::default());
    let root = overrides::lay_over(&mut tree).and_then(|()| Block::new(String::new(), tree, &notes));
    let converted = root.and_then(whole_file);
    let (mut config, sources) = converted.map_err(|why| Error::Usage(format!("{origin}: {why}")))?;
    connections::allow_http_as_before(&mut config, &notes);
    transforms::say_what_changes(&config, &notes);

    let write =
        |config: &Value| serde_saphyr::to_string(config).map_err(|why| Error::Usage(format!("{origin}: {why}")));
    let flaw_in = |yaml: &str| {
        let parsed = Config::parse("the printed config", yaml.as_bytes());
        parsed.and_then(|config| config.require_some_source()).err().map(|error| error.to_string())
    };
    if flaw_in(&write(&config)?).is_some_and(|flaw| flaw.contains("or set `allow_overlap: true`")) {
        config["allow_overlap"] = json!(true);
        let why = "is set, since two sources of one org may take the same events; name their feeds and remove it";
        notes.add("allow_overlap", why);
    }
    let yaml = write(&config)?;
    Ok(Converted { flaw: flaw_in(&yaml), yaml, notes: notes.into_lines(), sources })
}

fn whole_file(mut root: Block<'_>) -> Result<(Value, Vec<OrgSources>), String> {
    let mut sink = root.block("sink")?;
    let mut old_loki = sink.block("loki")?;
    let metadata_fields = old_loki.list("structured_metadata_fields");
    let mut loki = connections::loki(old_loki)?;

    let (mut orgs, mut sources, mut names) = (Map::new(), Map::new(), Vec::new());
    let mut add_org = |name: Option<String>, org: &mut Block<'_>| {
        let (mut salesforce, mut own) = (org.block("salesforce")?, OrgSources::new(name));
        let limits = connections::limits(salesforce.block("limits")?, own.org())?;
        let connection = connections::org(salesforce)?;
        sources.extend(sources::convert(org.block("sources")?, &mut own, &metadata_fields)?);
        sources.extend(limits.map(|source| (own.name_for("limits"), source)));
        if orgs.insert(own.org().to_owned(), connection).is_some() {
            return Err(format!("two orgs are named `{}`; rename one", own.org()));
        }
        names.push(own);
        Ok(())
    };
    let listed = root.blocks("orgs")?;
    if listed.is_empty() {
        if !root.has("salesforce") {
            return Err("it has neither `salesforce` nor `orgs`; is it sf2loki's config?".to_owned());
        }
        add_org(None, &mut root)?;
    }
    for mut org in listed {
        let name = org.decided("name")?.ok_or_else(|| org.error("name", "this is missing; add it"))?;
        add_org(Some(name), &mut org)?;
    }
    connections::share_environment(&mut orgs, &mut loki);
    Ok((json!({"loki": loki, "orgs": orgs, "sources": sources}), names))
}
