//! The doctor's checks. They do not subscribe, which would use up the org's allocation of delivered events.

use tidemark_core::config::SourceSettings;
use tidemark_core::model::Fault;
use tidemark_core::source::Finding;

use crate::discovery::streams;
use crate::org::Org;

pub(crate) async fn examine(org: &Org) -> Vec<Finding> {
    let mut findings = Vec::new();
    for topic in org.config.named_topics() {
        findings.push(Finding::of(topic, readable(org, topic).await));
    }
    if org.config.has_wildcard() {
        findings.push(wildcard(org).await.unwrap_or_else(|fault| Finding::of("*", Err(fault))));
    }
    findings
}

async fn readable(org: &Org, topic: &str) -> Result<String, Fault> {
    let info = org.api.topic(topic).await?;
    if info.schema_id.is_empty() {
        return Ok("the user may subscribe; it is a channel, whose events each name their own schema".to_owned());
    }
    let schema = org.schema(&info.schema_id).await?;
    let schema = schema.map_err(|reason| Fault::Failed(format!("{reason}, so its events would be quarantined")))?;
    Ok(format!("the user may subscribe, and its schema has {} fields", schema.field_names.top_level().count()))
}

async fn wildcard(org: &Org) -> Result<Finding, Fault> {
    let streams = streams(org).await?;
    let found = format!(
        "it finds {}",
        if streams.readable.is_empty() { "nothing".into() } else { streams.readable.join(", ") }
    );
    if streams.closed_to_the_user.is_empty() {
        return Ok(Finding::of("*", Ok::<_, Fault>(found)));
    }
    let closed = streams.closed_to_the_user.join(", ");
    Ok(Finding::warning("*", format!("the user may not read {closed}; grant access, or `exclude` them; {found}")))
}
