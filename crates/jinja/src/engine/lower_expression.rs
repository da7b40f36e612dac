//! Rewrites an expression as calls to the primitives.

use minijinja::machinery::ast;
use minijinja::machinery::ast::{BinOpKind, CallArg, CompareOpKind, Expr, UnaryOpKind};
use minijinja::value::ValueKind;

use crate::engine::lower::{Lowered, Lowering};
use crate::python::methods::MUTATING;
use crate::value::Value;

impl Lowering<'_> {
    pub fn expression(&mut self, expression: &Expr) -> Lowered {
        let lowered = match expression {
            Expr::Const(constant) => {
                let value = self.literal(constant)?;
                return Ok(self.constant(value));
            }
            Expr::Var(var) => self.variable(var.id)?,
            Expr::GetAttr(get) => {
                format!(
                    r#"{}|attribute("{}",{})"#,
                    self.expression(&get.expr)?,
                    get.name,
                    self.name_of(expression)
                )
            }
            Expr::GetItem(get) => {
                let (owner, key) = (self.expression(&get.expr)?, self.expression(&get.subscript_expr)?);
                format!("{owner}|item({key},{})", self.name_of(expression))
            }
            Expr::Slice(slice) => {
                let mut bound =
                    |bound: &Option<Expr>| bound.as_ref().map_or(Ok("none".into()), |b| self.expression(b));
                let bounds = [bound(&slice.start)?, bound(&slice.stop)?, bound(&slice.step)?].join(",");
                format!("{}|slice({bounds})", self.expression(&slice.expr)?)
            }
            Expr::UnaryOp(unary) => match unary.op {
                UnaryOpKind::Not => format!("not {}|tested", self.expression(&unary.expr)?),
                UnaryOpKind::Neg => format!("{}|negate", self.expression(&unary.expr)?),
            },
            Expr::BinOp(binary) => {
                let (left, right) = (self.expression(&binary.left)?, self.expression(&binary.right)?);
                match binary_symbol(binary.op) {
                    word @ ("and" | "or") => format!("{left}|alternative {word} {right}"),
                    symbol => format!(r#"{left}|operate("{symbol}",{right})"#),
                }
            }
            Expr::Compare(chain) => {
                let mut rest = Vec::new();
                for link in &chain.ops {
                    rest.push(format!(
                        r#""{}",{}"#,
                        comparison_symbol(link.op),
                        self.expression(&link.expr)?
                    ));
                }
                format!("{}|compare({})", self.expression(&chain.expr)?, rest.join(","))
            }
            Expr::IfExpr(choice) => {
                let otherwise = match &choice.false_expr {
                    Some(otherwise) => self.expression(otherwise)?,
                    None => self.constant(Value::Blank),
                };
                let (then, test) = (self.expression(&choice.true_expr)?, self.expression(&choice.test_expr)?);
                format!("{then} if {test}|tested else {otherwise}")
            }
            Expr::Filter(filter) => {
                self.tables.names.push(("filter", dotted(filter.name)));
                // A filter without an input is the first one of a `filter` or `set` block, and gets the block's output.
                let input =
                    filter.expr.as_ref().map_or(Ok("none|end".into()), |input| self.expression(input))?;
                format!(r#"{input}|filter("{}"{})"#, dotted(filter.name), self.arguments(&filter.args)?)
            }
            Expr::Test(test) if test.args.is_empty() && self.is_followed_by_a_test(test.span()) => {
                return Err("tests are chained without parentheses".into());
            }
            Expr::Test(test) => {
                self.tables.names.push(("test", dotted(test.name)));
                format!(
                    r#"{}|test("{}"{})"#,
                    self.expression(&test.expr)?,
                    dotted(test.name),
                    self.arguments(&test.args)?
                )
            }
            Expr::Call(call) => return self.call(call, ""),
            Expr::List(list) => format!("[{}]|list", self.each(list.items.iter())?),
            Expr::Tuple(tuple) => format!("[{}]|tuple", self.each(tuple.items.iter())?),
            Expr::Map(map) => {
                format!(
                    "[{}]|dict",
                    self.each(map.keys.iter().zip(&map.values).flat_map(|(key, value)| [key, value]))?
                )
            }
        };
        Ok(format!("({lowered})"))
    }

    fn each<'e, 's: 'e>(&mut self, expressions: impl Iterator<Item = &'e Expr<'s>>) -> Lowered {
        Ok(expressions.map(|expression| self.expression(expression)).collect::<Lowered<Vec<_>>>()?.join(","))
    }

    fn literal(&self, constant: &ast::Spanned<ast::Const>) -> Lowered<Value> {
        let (value, written) = (&constant.value, self.text_of(constant.span()));
        Ok(match value.kind() {
            ValueKind::String
                if self.dialect.literal_backslashes && self.in_print && written.contains('\\') =>
            {
                written.get(1..written.len() - 1).unwrap_or_default().into()
            }
            ValueKind::String => {
                let escapes_differ = |part: &str| {
                    part.split('\\')
                        .skip(1)
                        .any(|s| s.starts_with(|c| "/avUN\n".contains(c) || !char::is_ascii(&c)))
                };
                if written.split("\\\\").any(escapes_differ)
                    || written.contains('\n') && self.settings.newline_sequence != "\n"
                {
                    return Err("a string holds an unusual escape".into());
                }
                value.as_str().unwrap_or_default().into()
            }
            ValueKind::Bool => value.is_true().into(),
            ValueKind::Number if value.is_integer() => {
                Value::Int(value.as_i64().ok_or("a number is very large")?)
            }
            ValueKind::Number => {
                Value::Float(f64::try_from(value.clone()).map_err(|error| error.to_string())?)
            }
            _ => Value::None,
        })
    }

    fn variable(&mut self, name: &str) -> Lowered {
        if name == "self" || self.in_macro && matches!(name, "varargs" | "kwargs") && !self.scopes.knows(name)
        {
            return Err(format!("'{name}' is used"));
        }
        // In Jinja, an included template sees the enclosing `loop` only if the loop's own body also uses `loop`.
        if name == "loop" && !self.scopes.knows(name) {
            return Err("'loop' is used outside of a loop".into());
        }
        self.tables.names.push(("variable", name.to_owned()));
        self.reads.push(name.to_owned());
        self.shown_reads.push((self.place.line, name.to_owned()));
        self.scopes.read(name);
        Ok(format!(r#"{name}|variable("{name}",{})"#, self.dialect.is_isolated))
    }

    /// Returns a constant that names an attribute or item in error messages. It spells the expression as it was
    /// written, so it shows no computed value.
    fn name_of(&mut self, expression: &Expr) -> String {
        fn spell(expression: &Expr) -> String {
            match expression {
                Expr::Var(var) => var.id.to_owned(),
                Expr::Const(constant) if constant.value.as_str().is_some() => format!("'{}'", constant.value),
                Expr::Const(constant) => constant.value.to_string(),
                Expr::GetAttr(get) => format!("{}.{}", spell(&get.expr), get.name),
                Expr::GetItem(get) => format!("{}[{}]", spell(&get.expr), spell(&get.subscript_expr)),
                _ => "(...)".into(),
            }
        }
        self.constant(spell(expression).into())
    }

    /// Lowers arguments as pairs of a name and a value. The name is empty for a positional argument, and `*` or `**`
    /// for an unpacked one.
    fn arguments(&mut self, arguments: &[CallArg]) -> Lowered {
        let lower = |argument: &CallArg| {
            let (name, value) = match argument {
                CallArg::Pos(value) => ("", value),
                CallArg::Kwarg(name, value) => (*name, value),
                CallArg::PosSplat(value) => ("*", value),
                CallArg::KwargSplat(value) => ("**", value),
            };
            Ok(format!(r#","{name}",{}"#, self.expression(value)?))
        };
        arguments.iter().map(lower).collect()
    }

    pub fn call(&mut self, call: &ast::Call, more_arguments: &str) -> Lowered {
        let arguments = self.arguments(&call.args)? + more_arguments;
        Ok(match &call.expr {
            Expr::Var(var) if var.id == "super" && arguments.is_empty() => {
                if self.scopes.has_local_names() {
                    return Err("'super()' stands among local variables".into());
                }
                "([none|begin,super()]|end)".into()
            }
            Expr::GetAttr(method) => {
                if MUTATING.contains(&method.name) {
                    self.note_mutation(&method.expr);
                }
                format!(r#"({}|method("{}"{arguments}))"#, self.expression(&method.expr)?, method.name)
            }
            callee => {
                let (known, callee) = (self.shown_reads.len(), self.expression(callee)?);
                self.shown_reads.truncate(known);
                format!("({callee}|call(none{arguments}))")
            }
        })
    }

    pub fn note_mutation(&mut self, changed: &Expr) {
        match changed {
            Expr::Var(var) => self.mutations.push(var.id.to_owned()),
            Expr::GetAttr(get) => self.note_mutation(&get.expr),
            Expr::GetItem(get) => self.note_mutation(&get.expr),
            _ => {}
        }
    }
}

fn dotted(name: &str) -> String {
    name.split_whitespace().collect()
}

fn binary_symbol(operator: BinOpKind) -> &'static str {
    match operator {
        BinOpKind::Eq => "==",
        BinOpKind::Ne => "!=",
        BinOpKind::Lt => "<",
        BinOpKind::Lte => "<=",
        BinOpKind::Gt => ">",
        BinOpKind::Gte => ">=",
        BinOpKind::In => "in",
        BinOpKind::ScAnd => "and",
        BinOpKind::ScOr => "or",
        BinOpKind::Add => "+",
        BinOpKind::Sub => "-",
        BinOpKind::Mul => "*",
        BinOpKind::Div => "/",
        BinOpKind::FloorDiv => "//",
        BinOpKind::Rem => "%",
        BinOpKind::Pow => "**",
        BinOpKind::Concat => "~",
    }
}

fn comparison_symbol(operator: CompareOpKind) -> &'static str {
    match operator {
        CompareOpKind::Eq => "==",
        CompareOpKind::Ne => "!=",
        CompareOpKind::Lt => "<",
        CompareOpKind::Lte => "<=",
        CompareOpKind::Gt => ">",
        CompareOpKind::Gte => ">=",
        CompareOpKind::In => "in",
        CompareOpKind::NotIn => "not in",
    }
}
