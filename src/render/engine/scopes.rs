//! Spots the one way in which Jinja's scopes differ from minijinja's.
//!
//! In Jinja, a scope that sets a name owns it from its start. A loop or block before the `set` then finds the
//! name undefined, even if the host has such a variable.

use std::collections::{HashMap, HashSet};

#[derive(Default)]
struct Scope {
    /// Names read or set in this scope itself.
    own: HashSet<String>,
    /// Names that inner scopes have read from outside.
    read_within: HashSet<String>,
    is_macro: bool,
}

pub struct Scopes {
    open: Vec<Scope>,
    /// What each macro reads. That counts only from where the macro is used.
    macros: HashMap<String, HashSet<String>>,
}

impl Scopes {
    pub fn new() -> Self {
        Self { open: vec![Scope::default()], macros: HashMap::new() }
    }

    pub fn enter(&mut self, is_macro: bool) {
        self.open.push(Scope { is_macro, ..Scope::default() });
    }

    /// `macro_name` is given on leaving a macro.
    pub fn leave(&mut self, macro_name: Option<&str>) {
        let left = self.open.pop().unwrap_or_default();
        self.macros.extend(macro_name.map(|name| (name.to_owned(), left.read_within)));
    }

    fn is_known(&self, name: &str) -> bool {
        self.open.iter().any(|scope| scope.own.contains(name))
    }

    fn reach_out(&mut self, name: &str) {
        if !self.is_known(name) {
            let nearest_macro = self.open.iter().rposition(|scope| scope.is_macro).unwrap_or(0);
            for scope in &mut self.open[nearest_macro..] {
                scope.read_within.insert(name.to_owned());
            }
        }
    }

    pub fn read(&mut self, name: &str) {
        self.macros.get(name).cloned().into_iter().flatten().for_each(|read| self.reach_out(&read));
        self.reach_out(name);
        self.open.last_mut().map(|scope| scope.own.insert(name.to_owned()));
    }

    pub fn set(&mut self, name: &str) -> Result<(), String> {
        let is_too_late =
            !self.is_known(name) && self.open.last().is_some_and(|scope| scope.read_within.contains(name));
        self.open.last_mut().map(|scope| scope.own.insert(name.to_owned()));
        if is_too_late { Err(format!("'{name}' is set after an inner block has read it")) } else { Ok(()) }
    }
}
