//! Whether the org knows a type that the config names. A mistyped one would be quiet for ever.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Fault, did_you_mean};
use tidemark_salesforce::{ApiError, Client, soql};

use crate::cursor::TypeCheck;
use crate::listing::{Org, is_not_in_picklist};
use crate::log_file::{DAY, HOUR};

pub(crate) enum Evidence {
    Known,
    /// Describe failed, or its picklist is empty.
    None {
        ask_again_in: Duration,
    },
}

/// Fails for a type that the org does not know.
pub(crate) async fn check(org: &Org, name: &str, last: Option<TypeCheck>, now: Timestamp) -> Result<TypeCheck, Fault> {
    let is_named = org.config.named_types().any(|named| named.eq_ignore_ascii_case(name));
    if !is_named || org.oldest_listed(|file| file.is_of(name)).await.is_some() {
        return Ok(TypeCheck::Known);
    }
    Ok(match last {
        Some(TypeCheck::Known) => TypeCheck::Known,
        Some(TypeCheck::AgainAfter(time)) if now <= time => TypeCheck::AgainAfter(time),
        _ => match look_up(org, name).await? {
            Evidence::Known => TypeCheck::Known,
            Evidence::None { ask_again_in } => TypeCheck::AgainAfter(now.plus(ask_again_in)),
        },
    })
}

/// Fails for a type that is neither in describe's picklist nor that of any file, however old.
pub(crate) async fn look_up(org: &Org, name: &str) -> Result<Evidence, Fault> {
    let picklist = match org.picklist.get_or_init(|| picklist(&org.client)).await {
        Err(ApiError::OrgUnusable(fault)) => return Err(fault.clone()),
        Err(_) => return Ok(Evidence::None { ask_again_in: HOUR }),
        Ok(picklist) if picklist.is_empty() => return Ok(Evidence::None { ask_again_in: DAY }),
        Ok(picklist) => picklist,
    };
    if picklist.iter().any(|known| known.eq_ignore_ascii_case(name)) {
        return Ok(Evidence::Known);
    }
    match org.oldest_where(format!("EventType IN {}", soql::list([name]))).await {
        Ok(Some(_)) => return Ok(Evidence::Known),
        Err(error) if !is_not_in_picklist(&error) => return Err(error.into()),
        _ => {}
    }
    let (org, hint) = (org.client.org_name(), hint(name, picklist.iter().map(String::as_str)));
    Err(Fault::Failed(format!("the org `{org}` has no event type `{name}`{hint}; mend or remove it in `event_types`")))
}

/// By letters `Logins` is nearest to `LoginAs`, but a plural is the likelier slip.
pub(crate) fn hint<'a>(name: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    let singular = name.strip_suffix(['s', 'S']).unwrap_or(name);
    match known.clone().find(|known| known.eq_ignore_ascii_case(singular)) {
        Some(singular) => did_you_mean(name, [singular]),
        None => did_you_mean(name, known),
    }
}

async fn picklist(client: &Client) -> Result<Vec<String>, ApiError> {
    let description: Value = client.json(&client.get(&client.path("sobjects/EventLogFile/describe")).await?)?;
    let fields = description["fields"].as_array().into_iter().flatten();
    let entries =
        fields.filter(|field| field["name"] == "EventType").filter_map(|field| field["picklistValues"].as_array());
    Ok(entries.flatten().filter_map(|entry| entry["value"].as_str()).map(str::to_owned).collect())
}
