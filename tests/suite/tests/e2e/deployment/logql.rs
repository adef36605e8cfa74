//! Parses LogQL with Grafana's own grammar.

use std::process::Command;

use serde_json::Value;
use tidemark_tests::world::Finished;

use super::applied::{list, text};
use super::tools::installed;

/// For each query, a line of its nodes as [name, from, to], parents first.
const PRINT_NODES: &str = "for (const query of process.argv.slice(1)) {
    const nodes = [];
    require('@grafana/lezer-logql').parser.parse(query).iterate({enter: n => { nodes.push([n.name, n.from, n.to]) }});
    console.log(JSON.stringify(nodes));
}";

#[derive(Debug)]
pub(crate) struct Node {
    pub name: String,
    pub text: String,
    pub(super) children: Vec<Node>,
}

impl Node {
    pub(crate) fn parse_each(queries: &[String]) -> Vec<Self> {
        let mut node = Command::new("node");
        node.current_dir(installed("logql")).args(["--eval", PRINT_NODES, "--"]).args(queries);
        let lines = Finished::of(&mut node).assert_status(0).json_lines();
        assert_eq!(lines.len(), queries.len());
        queries.iter().zip(lines).map(|(query, nodes)| Self::build(query, &mut &list(&nodes)[..])).collect()
    }

    fn build(query: &str, nodes: &mut &[&Value]) -> Self {
        let span = |node: &Value| [1, 2].map(|at| node[at].as_u64().unwrap() as usize);
        let own = nodes.split_off_first().unwrap();
        let ([from, to], mut children) = (span(own), Vec::new());
        while nodes.first().is_some_and(|next| span(next)[1] <= to) {
            children.push(Self::build(query, nodes));
        }
        Self { name: text(&own[0]).to_owned(), text: query[from..to].to_owned(), children }
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.find("⚠").is_empty()
    }

    pub(crate) fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }

    /// The outermost nodes of this name.
    pub(crate) fn find(&self, name: &str) -> Vec<&Self> {
        if self.name == name { vec![self] } else { self.children.iter().flat_map(|child| child.find(name)).collect() }
    }

    /// The name and the unquoted value of each `name="value"` in nodes of this kind.
    pub(crate) fn pairs(&self, kind: &str) -> Vec<(&str, &str)> {
        let part = |node, name| Self::child(node, name).map_or("", |part| part.text.trim_matches('"'));
        self.find(kind).into_iter().map(|node| (part(node, "Identifier"), part(node, "String"))).collect()
    }

    /// Whether the result changes when Loki meets an entry twice, as it may in a metric query.
    pub(crate) fn counts_a_resend(&self) -> bool {
        const UNMOVED: [&str; 5] =
            ["absent_over_time", "first_over_time", "last_over_time", "max_over_time", "min_over_time"];
        let counts_series = self.child("VectorOp").is_some_and(|operation| operation.text == "count");
        match self.child("RangeOp") {
            Some(operation) => !UNMOVED.contains(&operation.text.as_str()),
            None if counts_series && self.find("BinOpExpr").is_empty() => false,
            None => self.children.iter().any(Self::counts_a_resend),
        }
    }

    /// Whether a series of the result can have a label that no `by` names.
    pub(crate) fn keeps_stream_labels(&self) -> bool {
        let groups = self.child("Grouping").map(|grouping| grouping.child("By").is_some());
        let merges = self.child("VectorOp").is_some_and(|it| matches!(&*it.text, "sum" | "max" | "min" | "count"));
        match groups {
            Some(true) if merges || self.name == "RangeAggregationExpr" => false,
            None if merges => false,
            _ => self.name == "RangeAggregationExpr" || self.children.iter().any(Self::keeps_stream_labels),
        }
    }
}
