//! The sets of labels that one feed's entries have. Each is built once.

use std::collections::HashMap;
use std::sync::Arc;

use super::LabelRule;
use crate::model::Labels;

pub(super) struct LabelSets {
    common: Arc<Labels>,
    /// By which of its allowed values each rule has found.
    by_choices: HashMap<Vec<usize>, Arc<Labels>>,
    choices: Vec<usize>,
}

impl LabelSets {
    pub(super) fn new(common: Labels) -> Self {
        Self { common: common.into(), by_choices: HashMap::new(), choices: Vec::new() }
    }

    /// Changes a label for the entries that follow.
    pub(super) fn set(&mut self, name: &str, value: &str) {
        if self.common.get(name).is_none_or(|current| current != value) {
            Arc::make_mut(&mut self.common).insert(name.to_owned(), value.to_owned());
            self.forget_rules();
        }
    }

    pub(super) fn forget_rules(&mut self) {
        self.by_choices.clear();
    }

    /// `choose` is given each rule with its number, and answers as [`LabelRule::choose`].
    pub(super) fn under(&mut self, rules: &[LabelRule], choose: impl Fn((usize, &LabelRule)) -> usize) -> &Arc<Labels> {
        if rules.is_empty() {
            return &self.common;
        }
        self.choices.clear();
        self.choices.extend(rules.iter().enumerate().map(choose));
        if !self.by_choices.contains_key(&self.choices) {
            let chosen = rules.iter().zip(&self.choices).map(|(rule, it)| (rule.name.clone(), rule.chosen(*it).into()));
            let labels = (*self.common).clone().into_iter().chain(chosen).collect();
            self.by_choices.insert(self.choices.clone(), Arc::new(labels));
        }
        self.by_choices.get(&self.choices).unwrap_or(&self.common)
    }
}
