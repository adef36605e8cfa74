//! The doctor's checks of one org.

use serde_json::Value;
use tidemark_core::config::OrgConfig;
use tidemark_core::model::Fault;
use tidemark_core::net::Http;
use tidemark_core::source::Finding;

use crate::sessions::{Logins, Sessions};
use crate::{ApiError, Client};

/// Logs in, and reads the daily API quota.
pub async fn examine_org(name: &str, config: &OrgConfig, http: Http) -> Vec<Finding> {
    let client = Client::new(Logins::new(name, config, http, Sessions::default()));
    match client.org_id().await {
        Ok(id) => vec![Finding::of("login", Ok::<_, Fault>(format!("logged in to org {id}"))), quota(&client).await],
        Err(fault) => vec![Finding::of("login", Err(fault))],
    }
}

async fn quota(client: &Client) -> Finding {
    let daily = |limits: Value| {
        let figure = |name: &str| limits["DailyApiRequests"][name].as_f64().map(|figure| figure as i64);
        let missing = || ApiError::Exchange(Fault::Failed("the reply has no DailyApiRequests".to_owned()));
        figure("Max").zip(figure("Remaining")).ok_or_else(missing)
    };
    match client.get(&client.path("limits")).await.and_then(|page| client.json(&page)).and_then(daily) {
        Ok((max, remaining)) => {
            let left = format!("{remaining} of {max} daily API calls are left");
            let advice = "poll less often, or set `api_reserve` to leave some for others";
            match remaining {
                ..=0 => Finding::of("quota", Err(format!("{left}; {advice}"))),
                _ if remaining < max / 10 => Finding::warning("quota", format!("{left}; {advice}")),
                _ => Finding::of("quota", Ok::<_, Fault>(left)),
            }
        }
        Err(error @ ApiError::OrgUnusable(_)) => Finding::of("quota", Err(Fault::from(error))),
        Err(error) => {
            let advice = "polling does not need it; grant View Setup and Configuration to see it";
            Finding::warning("quota", format!("the quota cannot be read: {}; {advice}", Fault::from(error)))
        }
    }
}
