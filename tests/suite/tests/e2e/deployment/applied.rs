//! The resources and outputs of a state or a plan.

use serde_json::Value;

pub(crate) struct Applied {
    resources: Vec<Value>,
    outputs: Value,
}

impl Applied {
    pub(crate) fn read(values: &Value) -> Self {
        fn resources(module: &Value) -> Vec<Value> {
            // The function that checks the config is no part of what runs.
            let below =
                list(&module["child_modules"]).into_iter().filter(|it| !text(&it["address"]).ends_with(".check"));
            let below = below.flat_map(resources);
            list(&module["resources"]).into_iter().filter(|it| it["mode"] == "managed").cloned().chain(below).collect()
        }
        Self { resources: resources(&values["root_module"]), outputs: values["outputs"].clone() }
    }

    pub(crate) fn archive(&self) -> Self {
        self.part(true)
    }

    pub(crate) fn all_but_the_archive(&self) -> Self {
        self.part(false)
    }

    fn part(&self, of_archive: bool) -> Self {
        let is_wanted = |it: &&Value| text(&it["address"]).contains("module.archive[") == of_archive;
        Self { resources: self.resources.iter().filter(is_wanted).cloned().collect(), outputs: self.outputs.clone() }
    }

    pub(crate) fn has(&self, kind: &str) -> bool {
        self.resources.iter().any(|it| it["type"] == kind)
    }

    pub(crate) fn output(&self, name: &str) -> &Value {
        &self.outputs[name]["value"]
    }

    /// The attributes of every resource that the module makes.
    pub(crate) fn everything(&self) -> impl Iterator<Item = &Value> {
        self.resources.iter().filter(|it| text(&it["address"]).starts_with("module.")).map(|it| &it["values"])
    }

    /// The attributes of each resource of one type, of which there must be some.
    #[track_caller]
    pub(crate) fn all(&self, kind: &str) -> Vec<&Value> {
        let found: Vec<_> = self.resources.iter().filter(|it| it["type"] == kind).map(|it| &it["values"]).collect();
        assert!(!found.is_empty(), "there is no {kind}");
        found
    }

    #[track_caller]
    pub(crate) fn only(&self, kind: &str) -> &Value {
        let [only] = self.all(kind)[..] else { panic!("there is more than one {kind}") };
        only
    }

    #[track_caller]
    pub(crate) fn find(&self, kind: &str, attribute: &str, value: &str) -> &Value {
        let found = self.all(kind).into_iter().find(|it| it[attribute] == value);
        found.unwrap_or_else(|| panic!("no {kind} has the {attribute} {value}"))
    }

    /// The policy of the role with this ARN.
    pub(crate) fn policy_of(&self, role: &Value) -> Value {
        let name = text(&self.find("aws_iam_role", "arn", text(role))["name"]);
        embedded(&self.find("aws_iam_role_policy", "role", name)["policy"])
    }
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// A single value counts as a list of one, as it does in a policy.
pub(crate) fn list(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().collect(),
        Value::Null => Vec::new(),
        single => vec![single],
    }
}

/// An attribute that holds JSON as text.
#[track_caller]
pub(crate) fn embedded(value: &Value) -> Value {
    serde_json::from_str(text(value)).unwrap()
}
