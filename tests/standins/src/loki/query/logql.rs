//! The part of LogQL that selects lines: a stream selector, line filters and label filters.

use regex::Regex;

use crate::loki::Refusal;
use crate::loki::labels::{self, Labels};

pub(super) struct LogQuery {
    selector: Vec<Matcher>,
    filters: Vec<Filter>,
}

struct Matcher {
    name: String,
    test: Test,
}

enum Filter {
    Line(Test),
    Label(Matcher),
    All(Vec<Filter>),
    Any(Vec<Filter>),
}

struct Test {
    pattern: Pattern,
    negated: bool,
}

enum Pattern {
    Equals(String),
    Contains(String),
    Regex(Regex),
}

impl LogQuery {
    pub(super) fn parse(text: &str) -> Result<Self, Refusal> {
        let mut parser = Parser { rest: text };
        let query = parser.query().map_err(|error| {
            let read = &text[..text.len() - parser.rest.len()];
            let (line, column) = (read.split('\n').count(), read.chars().rev().take_while(|&c| c != '\n').count() + 1);
            Refusal::new(400, format!("parse error at line {line}, col {column}: {error}"))
        })?;
        if query.selects(&Labels::new()) {
            let message = "parse error : queries require at least one regexp or equality matcher that does not have an \
                           empty-compatible value";
            return Err(Refusal::new(400, message));
        }
        Ok(query)
    }

    pub(super) fn is_bare(&self) -> bool {
        self.filters.is_empty()
    }

    /// A missing label counts as empty. The selector never sees metadata.
    pub(super) fn selects(&self, labels: &Labels) -> bool {
        self.selector.iter().all(|Matcher { name, test }| test.passes(labels.get(name).map_or("", String::as_str)))
    }

    /// `value_of` looks among both labels and metadata.
    pub(super) fn keeps<'a>(&self, line: &str, value_of: &impl Fn(&str) -> &'a str) -> bool {
        self.filters.iter().all(|filter| filter.keeps(line, value_of))
    }
}

impl Filter {
    fn keeps<'a>(&self, line: &str, value_of: &impl Fn(&str) -> &'a str) -> bool {
        match self {
            Self::Line(test) => test.passes(line),
            Self::Label(Matcher { name, test }) => test.passes(value_of(name)),
            Self::All(filters) => filters.iter().all(|filter| filter.keeps(line, value_of)),
            Self::Any(filters) => filters.iter().any(|filter| filter.keeps(line, value_of)),
        }
    }
}

impl Test {
    fn passes(&self, text: &str) -> bool {
        let found = match &self.pattern {
            Pattern::Equals(value) => text == value,
            Pattern::Contains(part) => text.contains(part),
            Pattern::Regex(regex) => regex.is_match(text),
        };
        found != self.negated
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn query(&mut self) -> Result<LogQuery, String> {
        self.expect("{")?;
        let mut selector = vec![self.matcher()?];
        while self.take(",") {
            selector.push(self.matcher()?);
        }
        self.expect("}")?;
        let mut filters = Vec::new();
        while !self.rest.trim_start().is_empty() {
            filters.push(self.stage()?);
        }
        Ok(LogQuery { selector, filters })
    }

    fn stage(&mut self) -> Result<Filter, String> {
        let Some(operator) = self.take_one_of(["|=", "!=", "|~", "!~"]) else {
            self.expect("|")?;
            return self.alternatives();
        };
        let text = self.string()?;
        let pattern = if operator.ends_with('~') { Pattern::Regex(compile(&text)?) } else { Pattern::Contains(text) };
        Ok(Filter::Line(Test { pattern, negated: operator.starts_with('!') }))
    }

    fn alternatives(&mut self) -> Result<Filter, String> {
        let mut filters = vec![self.conjunction()?];
        while self.take_word("or") {
            filters.push(self.conjunction()?);
        }
        Ok(Filter::Any(filters))
    }

    fn conjunction(&mut self) -> Result<Filter, String> {
        let mut filters = vec![self.operand()?];
        while self.take_word("and") || self.take(",") {
            filters.push(self.operand()?);
        }
        Ok(Filter::All(filters))
    }

    fn operand(&mut self) -> Result<Filter, String> {
        if !self.take("(") {
            return self.matcher().map(Filter::Label);
        }
        let inner = self.alternatives()?;
        self.expect(")").map(|()| inner)
    }

    fn matcher(&mut self) -> Result<Matcher, String> {
        let name = self.next_word();
        if !labels::is_identifier(name) {
            return Err(self.unexpected("IDENTIFIER"));
        }
        self.take(name);
        let operator =
            self.take_one_of(["=~", "!~", "!=", "="]).ok_or_else(|| self.unexpected("= or != or =~ or !~"))?;
        let text = self.string()?;
        let pattern = if operator.ends_with('~') { Pattern::Regex(anchored(&text)?) } else { Pattern::Equals(text) };
        Ok(Matcher { name: name.to_owned(), test: Test { pattern, negated: operator.starts_with('!') } })
    }

    fn string(&mut self) -> Result<String, String> {
        if self.take("`") {
            let (raw, rest) = self.rest.split_once('`').ok_or("literal not terminated")?;
            self.rest = rest;
            // Go drops carriage returns from a raw string.
            return Ok(raw.replace('\r', ""));
        }
        if !self.take("\"") {
            return Err(self.unexpected("STRING"));
        }
        let mut input = self.rest.chars();
        let value = labels::unquote(&mut input)?;
        self.rest = input.as_str();
        Ok(value)
    }

    fn next_word(&self) -> &'a str {
        self.rest.trim_start().split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or("")
    }

    fn take_word(&mut self, word: &str) -> bool {
        self.next_word() == word && self.take(word)
    }

    fn take_one_of(&mut self, tokens: [&'static str; 4]) -> Option<&'static str> {
        tokens.into_iter().find(|token| self.take(token))
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.take(token) { Ok(()) } else { Err(self.unexpected(token)) }
    }

    fn unexpected(&self, expected: &str) -> String {
        let found = self.rest.split_whitespace().next().unwrap_or("$end");
        format!("syntax error: unexpected {found:.20}, expecting {expected}")
    }
}

fn compile(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| format!("error parsing regexp: {error}"))
}

fn anchored(pattern: &str) -> Result<Regex, String> {
    // The group around it would balance `a)(b`.
    if pattern.contains(')') {
        compile(pattern)?;
    }
    compile(&format!("^(?s:{pattern})$"))
}
