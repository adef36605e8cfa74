//! TLS in front of the stand-ins.

use std::sync::LazyLock;

use serde_json::{Value, json};
use tidemark_standins::Salesforce;
use tidemark_standins::middle::{Authority, Front};

pub(crate) static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| Authority::named("bench"));

pub(crate) fn front_of(url: &str) -> Front {
    Front::new(url, &AUTHORITY.issue("127.0.0.1"), None)
}

/// Its logins then lead to the front too.
pub(crate) fn front_of_org(salesforce: &Salesforce, url: &str) -> Front {
    let front = front_of(url);
    salesforce.configure(|settings| settings.instance_url = Some(front.url()));
    front
}

/// A `tls:` block.
pub(crate) fn trust() -> Value {
    json!({"ca": AUTHORITY.pem()})
}
