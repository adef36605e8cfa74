//! Evaluates the LogQL that the detections and the panels of common fields use. Anything else panics.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use serde_json::Value;
use tidemark_standins::loki::Entry;

use super::logql::Node;

pub(crate) type Labels = BTreeMap<String, String>;

fn holds(operator: &str, wanted: &str, value: &str) -> bool {
    let matches = |pattern: String| Regex::new(&pattern).unwrap().is_match(value);
    match operator {
        "=" => value == wanted,
        "!=" => value != wanted,
        "=~" => matches(format!("^(?s:{wanted})$")),
        "|~" => matches(wanted.to_owned()),
        other => panic!("{other} is not known here"),
    }
}

impl Node {
    fn string(&self) -> &str {
        let text = &self.find("String")[0].text;
        assert!(text.starts_with('`') || !text.contains('\\'), "{text} has an escape");
        &text[1..text.len() - 1]
    }

    /// For a selector, a matcher or a label filter.
    pub(crate) fn accepts(&self, labels: &Labels) -> bool {
        let mut parts = self.children.iter().filter(|it| !["Or", "And"].contains(&&*it.name));
        match &*self.name {
            "Matcher" => {
                let value = labels.get(&self.children[0].text).map_or("", String::as_str);
                holds(&self.children[1].text, self.string(), value)
            }
            "LabelFilter" if self.child("Or").is_some() => parts.any(|part| part.accepts(labels)),
            "LabelFilter" | "Selector" | "Matchers" => parts.all(|part| part.accepts(labels)),
            other => panic!("{other} is not known here"),
        }
    }

    /// An entry's labels after this selector and its pipeline, if they let it through.
    pub(crate) fn passes(&self, entry: &Entry) -> Option<Labels> {
        let mut labels = Some((*entry.labels).clone()).filter(|labels| self.find("Selector")[0].accepts(labels))?;
        labels.extend(entry.metadata.clone());
        for stage in self.find("PipelineStage").into_iter().map(|stage| stage.children.last().unwrap()) {
            match &*stage.name {
                "LabelFilter" => stage.accepts(&labels).then_some(())?,
                "LineFilters" => {
                    let passes = |filter: &&Node| holds(&filter.children[0].text, filter.string(), &entry.line);
                    stage.find("LineFilter").iter().all(passes).then_some(())?
                }
                "JsonExpressionParser" => {
                    labels.extend(stage.pairs("LabelExtractionExpression").into_iter().map(|(name, path)| {
                        match path.split('.').fold(&entry.json(), |value, step| &value[step]) {
                            Value::Null => (name.to_owned(), String::new()),
                            value => (name.to_owned(), value.as_str().map_or(value.to_string(), str::to_owned)),
                        }
                    }))
                }
                "LabelFormatExpr" if stage.string() == r#"{{ __timestamp__ | date "2006-01-02T15" }}"# => {
                    labels.insert(
                        stage.find("Identifier")[0].text.clone(),
                        entry.timestamp.strftime("%FT%H").to_string(),
                    );
                }
                "LineFormatExpr" => {}
                other => panic!("{other} is not known here"),
            }
        }
        Some(labels)
    }

    pub(crate) fn evaluate(&self, entries: &[Entry], now: Timestamp) -> BTreeMap<Labels, u64> {
        let inner = |index: usize| self.children[index].evaluate(entries, now);
        let (last, mut result) = (self.children.len() - 1, BTreeMap::new());
        match (&*self.name, self.children.get(1).map(|it| &*it.text)) {
            ("LogQL" | "Expr" | "MetricExpr", _) => return inner(0),
            ("BinOpExpr", Some("or")) => result.extend(inner(last).into_iter().chain(inner(0))),
            ("BinOpExpr", Some(">=")) => {
                let least: u64 = self.children[last].text.parse().unwrap();
                result.extend(inner(0).into_iter().filter(|(_, count)| *count >= least));
            }
            ("VectorAggregationExpr", _) if self.children[0].text == "topk" => return inner(last),
            ("VectorAggregationExpr", _) => {
                let by = self.child("Grouping").map(|it| it.find("Identifier")).unwrap_or_default();
                for (mut labels, count) in inner(last) {
                    labels.retain(|name, _| by.iter().any(|it| it.text == *name));
                    *result.entry(labels).or_default() += if self.children[0].text == "count" { 1 } else { count };
                }
            }
            ("RangeAggregationExpr", _) if self.children[0].text == "count_over_time" => {
                let range: SignedDuration = self.find("Duration")[0].text.parse().unwrap();
                let recent = entries.iter().filter(|entry| entry.timestamp > now - range);
                recent
                    .filter_map(|entry| self.passes(entry))
                    .for_each(|labels| *result.entry(labels).or_default() += 1);
            }
            _ => panic!("{} is not known here", self.text),
        }
        result
    }
}
