//! Rewrites a template's statements as a minijinja program, or gives the reason why the program would not behave
//! exactly like Ansible.
//!
//! The program contains only names and numbers. The template's text and constants are stored in [`Tables`], and the
//! program refers to them by index.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::machinery::ast::{Expr, Stmt};
use minijinja::machinery::{Span, ast, parse};

use crate::File;
use crate::engine::scopes::{Kind, Scopes};
use crate::fault::Place;
use crate::settings::Settings;
use crate::value::Value;

#[derive(Default)]
pub struct Tables {
    pub constants: Vec<Value>,
    pub places: Vec<Place>,
    /// Every variable, filter and test that the template names, as its kind (`variable`, `filter` or `test`) and its
    /// name.
    pub names: Vec<(&'static str, String)>,
    pub files: IndexMap<Arc<str>, File>,
}

#[derive(Clone, Copy, Default)]
pub struct Dialect {
    /// Whether the template is imported without context, so that it cannot see Ansible's variables.
    pub is_isolated: bool,
    /// Whether backslashes in strings inside `{{ }}` are literal, as they are when Ansible templates a variable.
    pub literal_backslashes: bool,
    pub header_lines: usize,
}

/// The result of lowering. An error holds the reason why Ansible must render the template.
pub type Lowered<T = String> = Result<T, String>;

pub struct Lowering<'a> {
    pub source: &'a str,
    pub settings: &'a Settings,
    pub dialect: Dialect,
    pub tables: &'a mut Tables,
    pub place: Place,
    line_starts: Vec<usize>,
    /// `reads` lists the variables read so far, and `mutations` those whose content may have been changed, in order.
    pub reads: Vec<String>,
    pub mutations: Vec<String>,
    /// The variable reads that an error message may name, with their line numbers. Macros and imported templates are
    /// left out.
    pub shown_reads: Vec<(usize, String)>,
    modules: Vec<String>,
    pub scopes: Scopes,
    pub in_macro: bool,
    pub in_print: bool,
    /// Whether output is suppressed. After `extends`, only blocks produce output.
    is_muted: bool,
}

pub fn lower(
    name: &str,
    text: &str,
    settings: &Settings,
    dialect: Dialect,
    tables: &mut Tables,
) -> Result<String, (String, Place)> {
    let source = text.replace("\r\n", "\n").replace('\r', "\n");
    let template: Arc<str> = name.into();
    let place = |line| Place { template: template.clone(), line: line + dialect.header_lines };
    let tree = settings.syntax().and_then(|syntax| parse(&source, name, syntax)).map_err(|error| {
        (format!("syntax error: {}", error.detail().unwrap_or("not Jinja")), place(error.line().unwrap_or(1)))
    })?;
    let mut lowering = Lowering {
        source: &source,
        settings,
        dialect,
        tables,
        place: place(1),
        line_starts: source.match_indices('\n').map(|(offset, _)| offset + 1).collect(),
        reads: Vec::new(),
        mutations: Vec::new(),
        shown_reads: Vec::new(),
        modules: Vec::new(),
        scopes: Scopes::new(),
        in_macro: false,
        in_print: false,
        is_muted: false,
    };
    let program = lowering.program(&tree).map_err(|reason| (reason, lowering.place.clone()))?;
    let Lowering { shown_reads: mut reads, modules, .. } = lowering;
    reads.retain(|(_, name)| !modules.contains(name));
    let text = "\n".repeat(dialect.header_lines) + &source;
    tables.files.insert(template.clone(), File { name: name.into(), text, reads });
    Ok(program)
}

impl<'a> Lowering<'a> {
    fn program(&mut self, tree: &Stmt) -> Lowered {
        let body = self.statement(tree)?;
        // minijinja would let the parent template overwrite the names that the macros or the isolation rely on.
        if self.is_muted && (self.scopes.has_macros() || self.dialect.is_isolated) {
            return Err("a template that extends another is imported, or defines a macro".into());
        }
        // minijinja lets an imported template see its importer's variables, so hide them by setting them to undefined.
        let hidden = self.read_since(0).filter(|name| self.dialect.is_isolated && *name != "loop");
        Ok(hidden.map(|name| format!("{{%set {name}=__nothing%}}")).chain([body]).collect())
    }

    fn read_since(&self, start: usize) -> impl Iterator<Item = &str> {
        BTreeSet::from_iter(self.reads[start..].iter().map(String::as_str)).into_iter()
    }

    pub fn text_of(&self, span: Span) -> &'a str {
        self.source.get(span.start_offset as usize..span.end_offset as usize).unwrap_or_default()
    }

    /// Whether another `is` directly follows a test's name. Jinja rejects `a is defined is true`, but minijinja accepts
    /// it.
    pub fn is_followed_by_a_test(&self, name: Span) -> bool {
        let rest = self.source.get(name.end_offset as usize..).unwrap_or_default();
        !self.text_of(name).ends_with(')') && rest.split_whitespace().next() == Some("is")
    }

    pub fn constant(&mut self, value: Value) -> String {
        self.tables.constants.push(value);
        format!("({}|constant)", self.tables.constants.len() - 1)
    }

    /// Returns the code that records the current line at run time. minijinja's own line numbers stop at 65535.
    fn at(&mut self, span: Span) -> String {
        self.place.line = self.line_at(span.start_offset as usize);
        self.tables.places.push(self.place.clone());
        format!("{{{{{}|at}}}}", self.tables.places.len() - 1)
    }

    /// Records an expression's reads again for the line of its `{{`. The expression may start on a later line, but the
    /// YAML key that an error refers to is on the line of the `{{`.
    fn note_reads_at_opening(&mut self, known: usize, span: Span) {
        let before = self
            .source
            .get(..span.start_offset as usize)
            .unwrap_or_default()
            .trim_end()
            .trim_end_matches(['-', '+']);
        if before.ends_with(&self.settings.variable_start_string) {
            let line = self.line_at(before.len());
            let again: Vec<_> = self.shown_reads[known..]
                .iter()
                .filter(|(at, _)| *at != line)
                .map(|(_, name)| (line, name.clone()))
                .collect();
            self.shown_reads.extend(again);
        }
    }

    fn line_at(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset) + 1 + self.dialect.header_lines
    }

    /// Returns the code that prints `value`, with the most recently recorded place as its origin.
    fn emit(&self, value: &str, is_literal: bool) -> String {
        let place = self.tables.places.len().saturating_sub(1);
        if self.is_muted { String::new() } else { format!("{{{{{value}|emit({place},{is_literal})}}}}") }
    }

    fn body(&mut self, statements: &[Stmt]) -> Lowered {
        statements.iter().map(|statement| self.statement(statement)).collect()
    }

    fn branch(&mut self, statements: &[Stmt]) -> Lowered {
        let start = self.scopes.enter_branch();
        let body = self.body(statements)?;
        self.scopes.leave_branch(start);
        Ok(body)
    }

    /// Lowers a body in its own scope and captures its output. The primitive call `none|end` then returns that output.
    fn captured(&mut self, statements: &[Stmt]) -> Lowered {
        let was_muted = std::mem::take(&mut self.is_muted);
        self.scopes.enter(Kind::Plain);
        let body = self.body(statements)?;
        self.scopes.leave(None);
        self.is_muted = was_muted;
        Ok(format!("{{{{none|begin}}}}{{%with%}}{body}{{%endwith%}}"))
    }

    fn statement(&mut self, statement: &Stmt) -> Lowered {
        Ok(match statement {
            Stmt::Template(template) => self.body(&template.children)?,
            Stmt::Include(_) | Stmt::FilterBlock(_) | Stmt::CallBlock(_) if self.is_muted => {
                return Err("an include, a filter block or a call block follows 'extends'".into());
            }
            Stmt::EmitRaw(raw) => self.raw_text(raw),
            Stmt::EmitExpr(print) => {
                let at = self.at(print.span());
                let known = self.shown_reads.len();
                self.in_print = true;
                let value = self.expression(&print.expr)?;
                self.in_print = false;
                self.note_reads_at_opening(known, print.span());
                at + &self.emit(&value, false)
            }
            Stmt::IfCond(branch) => {
                let (at, test) = (self.at(branch.expr.span()), self.expression(&branch.expr)?);
                let was_muted = self.is_muted;
                let (then, otherwise) = (self.branch(&branch.true_body)?, self.branch(&branch.false_body)?);
                if self.is_muted != was_muted {
                    return Err("'extends' is conditional".into());
                }
                format!("{at}{{%if {test}|tested%}}{then}{{%else%}}{otherwise}{{%endif%}}")
            }
            Stmt::ForLoop(each) => self.at(each.span()) + &self.for_loop(each)?,
            Stmt::Set(set) => {
                let (at, value) = (self.at(set.span()), self.expression(&set.expr)?);
                at + &self.assign(&set.target, &value)?
            }
            Stmt::SetBlock(set) => {
                let (body, at) = (self.captured(&set.body)?, self.at(set.span()));
                let value =
                    set.filter.as_ref().map_or(Ok("(none|end)".into()), |filter| self.expression(filter))?;
                body + &at + &self.assign(&set.target, &value)?
            }
            Stmt::FilterBlock(block) => {
                let (body, at, value) =
                    (self.captured(&block.body)?, self.at(block.span()), self.expression(&block.filter)?);
                body + &at + &self.emit(&value, false)
            }
            Stmt::WithBlock(with) => {
                // Jinja evaluates all the values before it binds any name.
                let mut program = self.at(with.span()) + "{%with%}";
                for (index, (_, value)) in with.assignments.iter().enumerate() {
                    program += &format!("{{%set __with{index}={}%}}", self.expression(value)?);
                }
                self.scopes.enter(Kind::Plain);
                for (index, (target, _)) in with.assignments.iter().enumerate() {
                    program += &self.assign(target, &format!("__with{index}"))?;
                }
                program += &self.body(&with.body)?;
                self.scopes.leave(None);
                program + "{%endwith%}"
            }
            Stmt::Macro(definition) => self.macro_definition(definition.name, definition)?,
            Stmt::CallBlock(block) => {
                let (caller, at) =
                    (self.macro_definition("__caller", &block.macro_decl)?, self.at(block.span()));
                self.scopes.read("__caller");
                let call = self.call(&block.call, r#","caller",__caller"#)?;
                caller + &at + &self.emit(&call, false)
            }
            Stmt::Include(include) => {
                let at = self.at(include.span());
                if self.in_macro
                    || self.dialect.is_isolated
                    || self.context_marker(include.span()) == Some(false)
                {
                    return Err("an include is in a macro or without context".into());
                }
                let name =
                    format!("{}|template(false,{})", self.expression(&include.name)?, include.ignore_missing);
                format!("{at}{{%with%}}{{%include {name}%}}{{%endwith%}}")
            }
            Stmt::Import(import) => {
                let (at, name) = (self.at(import.span()), self.imported(&import.expr, import.span())?);
                let (alias, _) = self.target(&import.name)?;
                self.modules.push(alias.clone());
                format!("{at}{{{{none|begin}}}}{{%import {name} as {alias}%}}{{{{none|discard}}}}")
            }
            Stmt::FromImport(import) => {
                let (at, name) = (self.at(import.span()), self.imported(&import.expr, import.span())?);
                let mut program =
                    format!("{at}{{{{none|begin}}}}{{%import {name} as __module%}}{{{{none|discard}}}}");
                for (name, alias) in &import.names {
                    let Expr::Var(exported) = name else { return Err("an unusual import".into()) };
                    let value = format!(r#"(__module|attribute("{0}","{0}"))"#, exported.id);
                    program += &self.assign(alias.as_ref().unwrap_or(name), &value)?;
                }
                program
            }
            Stmt::Extends(extends) => {
                let (at, name) = (self.at(extends.span()), self.expression(&extends.name)?);
                self.is_muted = true;
                format!("{at}{{%extends {name}|template(false,false)%}}")
            }
            Stmt::Block(block) => {
                self.at(block.span());
                if self.scopes.has_local_names() || self.in_macro || block.required {
                    return Err("a block is required, or stands among local variables".into());
                }
                let was_muted = std::mem::take(&mut self.is_muted);
                self.scopes.enter(Kind::Block);
                let body = self.body(&block.body)?;
                self.scopes.leave(None);
                self.is_muted = was_muted;
                format!("{{%block {}%}}{body}{{%endblock%}}", block.name)
            }
            Stmt::Do(statement) => {
                self.at(statement.span());
                return Err("'do' is a Jinja extension".into());
            }
            Stmt::AutoEscape(statement) => {
                self.at(statement.span());
                return Err("'autoescape' is used".into());
            }
        })
    }

    fn raw_text(&mut self, raw: &ast::Spanned<ast::EmitRaw>) -> String {
        // Jinja keeps the newline after {% raw %}, which minijinja trims.
        let before = self.source.get(..raw.span().start_offset as usize).unwrap_or_default();
        let follows_raw_tag = (before.strip_suffix('\n'))
            .and_then(|text| {
                text.strip_suffix(&self.settings.block_end_string)?.trim_end().strip_suffix("raw")
            })
            .is_some_and(|text| {
                text.trim_end().trim_end_matches(['-', '+']).ends_with(&self.settings.block_start_string)
            });
        let text = format!("{}{}", if follows_raw_tag { "\n" } else { "" }, raw.raw);
        if text.is_empty() {
            return text;
        }
        let text = self.constant(text.replace('\n', &self.settings.newline_sequence).into());
        // The span includes leading white space that was trimmed from the text.
        let start = raw.span().start_offset as usize;
        let trimmed = self.source.get(start..).and_then(|rest| rest.find(raw.raw)).unwrap_or_default();
        let line = self.line_at(start + trimmed) - usize::from(follows_raw_tag);
        self.tables.places.push(Place { line, ..self.place.clone() });
        self.emit(&text, true)
    }

    /// Lowers the target of an assignment, which is a name or a nested tuple of names. Returns the target and the shape
    /// to pass to the primitive `unpack`.
    fn target(&mut self, target: &Expr) -> Lowered<(String, String)> {
        let parts = match target {
            Expr::Var(var) => {
                self.scopes.set(var.id)?;
                return Ok((var.id.to_owned(), "none".into()));
            }
            Expr::List(list) => &list.items,
            Expr::Tuple(tuple) => &tuple.items,
            _ => return Err("an unusual assignment".into()),
        };
        let parts = parts.iter().map(|part| self.target(part)).collect::<Lowered<Vec<_>>>()?;
        let (names, shapes): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        Ok((format!("({},)", names.join(",")), format!("[{}]", shapes.join(","))))
    }

    fn assign(&mut self, target: &Expr, value: &str) -> Lowered {
        if let Expr::GetAttr(attribute) = target {
            self.note_mutation(&attribute.expr);
            let namespace = self.expression(&attribute.expr)?;
            return Ok(format!(r#"{{{{{namespace}|assign("{}",{value})}}}}"#, attribute.name));
        }
        let (names, shape) = self.target(target)?;
        Ok(format!("{{%set {names}={value}|unpack({shape})%}}"))
    }

    fn for_loop(&mut self, each: &ast::Spanned<ast::ForLoop>) -> Lowered {
        if each.recursive {
            return Err("a loop is recursive".into());
        }
        let items = self.expression(&each.iter)?;
        self.scopes.enter(Kind::Plain);
        let (names, shape) = self.target(&each.target)?;
        let items = format!("{items}|iterate({shape})");
        let filter_start = self.reads.len();
        let filter = each.filter_expr.as_ref().map(|test| self.expression(test)).transpose()?;
        self.scopes.set("loop")?;
        let (body_start, mutations_start) = (self.reads.len(), self.mutations.len());
        let body = self.body(&each.body)?;
        self.scopes.leave(None);
        let is_mutated = |name: &str| self.mutations[mutations_start..].iter().any(|mutated| mutated == name);
        if matches!(&each.iter, Expr::Var(var) if is_mutated(var.id)) {
            return Err("a list is changed while a loop goes through it".into());
        }
        if self.reads[filter_start..body_start].iter().any(|name| name == "loop") {
            return Err("a loop's filter uses the 'loop' around it".into());
        }
        let needs_loop_state =
            !each.else_body.is_empty() || self.reads[body_start..].iter().any(|name| name == "loop");
        // Jinja applies a loop's filter to each item just before its iteration. minijinja filters all items first.
        let (filter, body) = match filter {
            None => (String::new(), body),
            Some(test) if !needs_loop_state => {
                (String::new(), format!("{{%if {test}|tested%}}{body}{{%endif%}}"))
            }
            Some(_) if self.reads[filter_start..body_start].iter().any(|name| is_mutated(name)) => {
                return Err("a loop changes what its own filter tests".into());
            }
            Some(test) => (format!(" if {test}|tested"), body),
        };
        self.scopes.enter(Kind::Plain);
        let otherwise = self.body(&each.else_body)?;
        self.scopes.leave(None);
        Ok(format!(
            "{{%for {names} in {items}{filter}%}}{body}{{%else%}}{{%with%}}{otherwise}{{%endwith%}}{{%endfor%}}"
        ))
    }

    fn macro_definition(&mut self, name: &str, definition: &ast::Spanned<ast::Macro>) -> Lowered {
        self.scopes.set(name)?;
        self.scopes.enter(Kind::Macro);
        let outer = (std::mem::replace(&mut self.in_macro, true), std::mem::take(&mut self.is_muted));
        let required = definition.args.len() - definition.defaults.len();
        let (mut parameters, mut defaults, start) = (Vec::new(), String::new(), self.reads.len());
        for (index, parameter) in definition.args.iter().enumerate() {
            let (parameter, _) = self.target(parameter)?;
            let default = match index.checked_sub(required) {
                Some(index) => self.expression(&definition.defaults[index])?,
                None => self.constant(Value::undefined(format!("parameter '{parameter}' was not provided"))),
            };
            if self.read_since(start).any(|name| name == parameter) {
                return Err("a macro's default uses a parameter that is not set yet".into());
            }
            defaults += &format!("{{%set {parameter}={parameter} if {parameter}|given else {default}%}}");
            parameters.push(parameter);
        }
        let body = self.body(&definition.body)?;
        (self.in_macro, self.is_muted) = outer;
        self.scopes.leave(Some(name));
        // minijinja hides an outer name from a macro whose first use of it is `set a = a`, so read each name up front.
        let uses: String = self.read_since(start).map(|name| format!("{{%set __use={name}%}}")).collect();
        Ok(format!("{{%macro {name}({})%}}{uses}{defaults}{body}{{%endmacro%}}", parameters.join(",")))
    }

    fn imported(&mut self, name: &Expr, span: Span) -> Lowered {
        let has_context = self.context_marker(span) == Some(true);
        if has_context && (self.in_macro || self.dialect.is_isolated) {
            return Err("an import with context is in a macro or an imported template".into());
        }
        Ok(format!("{}|template({},false)", self.expression(name)?, !has_context))
    }

    /// `Some(true)` if a statement ends in `with context`, `Some(false)` for `without context`, otherwise `None`. This
    /// reads the source, because minijinja's syntax tree drops those words.
    fn context_marker(&self, span: Span) -> Option<bool> {
        let rest = self.source.get(span.start_offset as usize..)?;
        let tag = rest.split(&self.settings.block_end_string).next()?;
        let words: Vec<&str> =
            tag.split(|c: char| c.is_whitespace() || "-+".contains(c)).filter(|w| !w.is_empty()).collect();
        words
            .windows(2)
            .find(|pair| pair[1] == "context" && pair[0].contains("with"))
            .map(|pair| pair[0].ends_with("with"))
    }
}
