//! The user's permissions, and the rows that it cannot see without them.

use super::{Object, Salesforce, catalog};
use crate::salesforce::org::Org;
use crate::salesforce::schema::{FieldType, Row, Value};
use crate::salesforce::user_id;

const OBJECT: &str = "UserPermissionAccess";
const PERMISSIONS: [&str; 4] = ["CustomizeApplication", "ManageUsers", "MonitorLoginHistory", "ViewAllData"];

/// Gives the user these permissions, and no others.
fn grant(org: &mut Org, granted: &[&str]) {
    let field = |name: &str| format!("Permissions{name}");
    let object = Object { since: 41, ..Object::ordinary(OBJECT, "LastCacheUpdate") };
    let mut schema = PERMISSIONS.iter().fold(object, |it, name| it.field(&field(name), FieldType::Boolean)).schema();
    schema.time_field = None;
    org.define(schema);
    let values = PERMISSIONS.iter().map(|name| (field(name), Value::Boolean(granted.contains(name))));
    org.table_mut(OBJECT).rows = vec![Row::new(super::DUMMY_ID.into(), values.collect(), jiff::Timestamp::UNIX_EPOCH)];

    let sees_all = ["ManageUsers", "MonitorLoginHistory"].iter().any(|name| granted.contains(name));
    let only_rows_of = (!sees_all).then(|| user_id(&org.settings.username));
    org.define(Object { only_rows_of, ..catalog::login_history() }.schema());
}

pub(in crate::salesforce) fn grant_all(org: &mut Org) {
    grant(org, &PERMISSIONS);
}

impl Salesforce {
    /// Leaves the user only these permissions, such as `ManageUsers`. It starts with all.
    pub fn grant_only(&self, permissions: &[&str]) {
        grant(&mut self.org.lock(), permissions);
    }
}
