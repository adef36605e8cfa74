//! For the doctor: objects whose queries succeed, and give only the rows that the user may see.

use serde_json::Value;
use tidemark_core::source::Finding;
use tidemark_salesforce::{Queries, soql};

use crate::object::Object;

/// An object that shows a user their own rows alone, unless they have one of some permissions.
struct Personal {
    object: &'static str,
    user_field: &'static str,
    /// Fields of UserPermissionAccess.
    permissions: &'static [&'static str],
    /// The same, as Setup names them.
    grant: &'static str,
}

const PERSONAL: [Personal; 3] = [
    Personal {
        object: "LoginHistory",
        user_field: "UserId",
        permissions: &["PermissionsMonitorLoginHistory", "PermissionsManageUsers"],
        grant: "Monitor Login History or Manage Users",
    },
    Personal {
        object: "AuthSession",
        user_field: "UsersId",
        permissions: &["PermissionsManageUsers"],
        grant: "Manage Users",
    },
    Personal {
        object: "OauthToken",
        user_field: "UserId",
        permissions: &["PermissionsCustomizeApplication"],
        grant: "Customize Application",
    },
];

/// What is wrong, if the user does not see every row or may not.
pub(crate) async fn examine(object: &Object) -> Option<Finding> {
    let (name, org) = (&object.config.name, Org(Queries::new(object.client.clone(), "try again")));
    let Some(personal) = PERSONAL.iter().find(|personal| personal.object.eq_ignore_ascii_case(name)) else {
        let is_hidden = name.to_ascii_lowercase().ends_with("__c")
            && org.is_private(name).await
            && org.has_any(&["PermissionsViewAllData"]).await == Some(false);
        let advice = "its sharing is Private, so only rows that are shared with the user arrive, unless the user has \
            View All on it; grant that, or View All Data";
        return is_hidden.then(|| Finding::warning(name, advice.to_owned()));
    };
    let is_permitted = org.has_any(personal.permissions).await;
    if is_permitted == Some(true) || org.shows_two_users(personal).await {
        return None;
    }
    let grant = personal.grant;
    Some(match is_permitted {
        Some(_) => Finding::of(name, Err(format!("the user sees only its own rows; grant it {grant}"))),
        None => Finding::warning(
            name,
            format!("the user's permissions cannot be read, and it may see only its own rows; see that it has {grant}"),
        ),
    })
}

struct Org(Queries);

impl Org {
    /// `None` if Salesforce does not say.
    async fn has_any(&self, permissions: &[&str]) -> Option<bool> {
        let mut answer = Some(false);
        // One at a time, since an org that lacks one of these fields refuses the whole query.
        for permission in permissions {
            match self.first(permission, "UserPermissionAccess").await.and_then(|value| value.as_bool()) {
                Some(true) => return Some(true),
                Some(false) => {}
                None => answer = None,
            }
        }
        answer
    }

    async fn shows_two_users(&self, Personal { object, user_field, .. }: &Personal) -> bool {
        let Some(Value::String(user)) = self.first(user_field, &format!("{object} LIMIT 1")).await else {
            return false;
        };
        let others = format!("{object} WHERE {user_field} != {} AND {user_field} != null LIMIT 1", soql::text(&user));
        self.first(user_field, &others).await.is_some_and(|other| other.is_string() && other != *user)
    }

    async fn is_private(&self, object: &str) -> bool {
        let definition = format!("EntityDefinition WHERE QualifiedApiName = {}", soql::text(object));
        self.first("InternalSharingModel", &definition).await.is_some_and(|model| model == "Private")
    }

    /// A field of the first row, if the query succeeds and has one.
    async fn first(&self, field: &str, from: &str) -> Option<Value> {
        let mut pages = self.0.ask(&format!("SELECT {field} FROM {from}"));
        let page = pages.fetch().await.ok()??;
        let row: Value = serde_json::from_str(pages.rows_however_few(&page).ok()?.first()?.text()).ok()?;
        row.get(field).cloned()
    }
}
