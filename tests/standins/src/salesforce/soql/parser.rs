//! Tokens to a [`Query`], by recursive descent.

use super::lexer::{Kind, Token, unexpected};
use super::{Condition, Function, Literal, Order, Query, Selection};
use crate::salesforce::error::ApiError;

const RESERVED: [&str; 17] = [
    "AND", "ASC", "BY", "DESC", "FIRST", "FROM", "GROUP", "HAVING", "IN", "LAST", "LIKE", "LIMIT", "NOT", "NULLS",
    "OR", "SELECT", "WHERE",
];

type Parsed<T> = Result<T, ApiError>;

pub(super) fn parse(tokens: Vec<Token>) -> Parsed<Query> {
    let mut parser = Parser { tokens, position: 0 };
    parser.expect("SELECT")?;
    let select = parser.list(Parser::selection)?;
    parser.expect("FROM")?;
    let query = Query {
        select,
        object: parser.name()?,
        filter: parser.accept("WHERE").then(|| parser.condition()).transpose()?,
        group_by: parser.by_clause("GROUP", Parser::name)?,
        order_by: parser.by_clause("ORDER", Parser::order)?,
        limit: parser.accept("LIMIT").then(|| parser.count()).transpose()?,
    };
    if parser.peek().kind == Kind::End { Ok(query) } else { Err(parser.unexpected()) }
}

struct Parser {
    tokens: Vec<Token>,
    position: usize,
}

impl Parser {
    fn peek(&self) -> &Token {
        &self.tokens[self.position]
    }

    fn unexpected(&self) -> ApiError {
        unexpected(&self.peek().text)
    }

    /// Consumes the next token if `read` makes something of it.
    fn take<T>(&mut self, read: impl FnOnce(&Token) -> Option<T>) -> Parsed<T> {
        let value = read(self.peek()).ok_or_else(|| self.unexpected())?;
        self.position += 1;
        Ok(value)
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        self.take(|token| {
            (matches!(token.kind, Kind::Word | Kind::Punctuation) && token.text.eq_ignore_ascii_case(text))
                .then_some(())
        })
    }

    fn accept(&mut self, text: &str) -> bool {
        self.expect(text).is_ok()
    }

    fn name(&mut self) -> Parsed<String> {
        self.take(|token| {
            let reserved = RESERVED.iter().any(|word| word.eq_ignore_ascii_case(&token.text));
            (token.kind == Kind::Word && !reserved).then(|| token.text.clone())
        })
    }

    fn literal(&mut self) -> Parsed<Literal> {
        self.take(|token| if let Kind::Literal(literal) = &token.kind { Some(literal.clone()) } else { None })
    }

    fn count(&mut self) -> Parsed<usize> {
        self.take(|token| token.text.parse().ok().filter(|_| matches!(token.kind, Kind::Literal(Literal::Number(_)))))
    }

    fn list<T>(&mut self, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.accept(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn by_clause<T>(&mut self, keyword: &str, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        if !self.accept(keyword) {
            return Ok(Vec::new());
        }
        self.expect("BY")?;
        self.list(item)
    }

    fn selection(&mut self) -> Parsed<Selection> {
        let name = self.name()?;
        if !self.accept("(") {
            return Ok(Selection::Field(name));
        }
        let function = match name.to_ascii_uppercase().as_str() {
            "FIELDS" => {
                let all = self.accept("ALL");
                if !all {
                    self.expect("STANDARD")?;
                }
                return self.expect(")").map(|()| Selection::Fields { all });
            }
            "COUNT" if self.accept(")") => return Ok(Selection::Count),
            "COUNT" => Function::Count,
            "MIN" => Function::Min,
            "MAX" => Function::Max,
            _ => return Err(ApiError::malformed(format!("Invalid aggregate function: {name}"))),
        };
        let field = self.name()?;
        self.expect(")")?;
        Ok(Selection::Aggregate { function, field, alias: self.name().ok() })
    }

    /// SOQL has no precedence: AND, OR and NOT can only be mixed with parentheses.
    fn condition(&mut self) -> Parsed<Condition> {
        if self.accept("NOT") {
            return Ok(Condition::Not(Box::new(self.operand()?)));
        }
        let mut operands = vec![self.operand()?];
        let is_any = self.peek().text.eq_ignore_ascii_case("OR");
        while self.accept(if is_any { "OR" } else { "AND" }) {
            operands.push(self.operand()?);
        }
        Ok(if is_any { Condition::Any(operands) } else { Condition::All(operands) })
    }

    fn operand(&mut self) -> Parsed<Condition> {
        if self.accept("(") {
            let inner = self.condition()?;
            return self.expect(")").map(|()| inner);
        }
        let field = self.name()?;
        if self.accept("NOT") {
            self.expect("IN")?;
            Ok(Condition::Not(Box::new(self.membership(field)?)))
        } else if self.accept("IN") {
            self.membership(field)
        } else if self.accept("LIKE") {
            let pattern = self.take(|token| match &token.kind {
                Kind::Literal(Literal::Text(pieces)) => Some(pieces.clone()),
                _ => None,
            })?;
            Ok(Condition::Like { field, pattern })
        } else {
            let operator = self.take(|token| if let Kind::Operator(op) = token.kind { Some(op) } else { None })?;
            Ok(Condition::Compare { field, operator, literal: self.literal()? })
        }
    }

    fn membership(&mut self, field: String) -> Parsed<Condition> {
        self.expect("(")?;
        let literals = self.list(Self::literal)?;
        self.expect(")")?;
        Ok(Condition::In { field, literals })
    }

    fn order(&mut self) -> Parsed<Order> {
        let field = self.name()?;
        let descending = !self.accept("ASC") && self.accept("DESC");
        let nulls_last = self.accept("NULLS") && !self.accept("FIRST");
        if nulls_last {
            self.expect("LAST")?;
        }
        Ok(Order { field, descending, nulls_last })
    }
}
