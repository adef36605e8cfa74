//! Writes what the Terraform module must know of the config's types.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::OUTLINE;
use super::schema::{assert_generated, of};
use super::settings::File;
use super::types::{SHIPPED, TypeRow};

/// The dotted paths of the secrets in a block, as far as they lie under fixed keys.
fn secrets_in(schema: &Value) -> BTreeSet<String> {
    let forms = ["anyOf", "oneOf"].iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    let properties = schema["properties"].as_object().into_iter().flatten().flat_map(|(key, property)| {
        let own = (property["writeOnly"] == true).then(|| key.clone());
        own.into_iter().chain(secrets_in(property).into_iter().map(move |path| format!("{key}.{path}")))
    });
    properties.chain(forms.flat_map(secrets_in)).collect()
}

#[test]
fn the_reference_of_types_in_the_terraform_module_is_up_to_date() {
    let described = |row: &TypeRow| {
        let has_org = (row.schema)()["properties"]["org"].is_object();
        (row.name, json!({"every": format!("{}m", (row.every)().as_secs() / 60), "has_org": has_org}))
    };
    let file = of::<File>();
    let known = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "types": Value::from_iter(SHIPPED.iter().map(described)),
        "keys": Vec::from_iter(file["properties"].as_object().unwrap().keys()),
        "outline": OUTLINE,
        "secrets": {
            "file": secrets_in(&file),
            "org": secrets_in(&file["properties"]["orgs"]["additionalProperties"]),
            "source": BTreeSet::from_iter(SHIPPED.iter().flat_map(|row| secrets_in(&(row.schema)()))),
        },
    });
    assert_generated("infra/modules/config/product.json", None, &format!("{known:#}\n"));
}
