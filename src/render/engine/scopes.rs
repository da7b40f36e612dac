//! Spots the two ways in which Jinja's scopes differ from minijinja's.
//!
//! In Jinja, a scope that sets a name owns it from its start. A loop or block before the `set` then finds the
//! name undefined, even if the host has such a variable. And a `block` sees only what was set at the top level.

use std::collections::{HashMap, HashSet};

#[derive(Default)]
struct Scope {
    /// Names read or set in this scope itself.
    own: HashSet<String>,
    /// Names that inner scopes have read from outside.
    read_within: HashSet<String>,
    is_macro: bool,
    sets_names: bool,
}

#[derive(Clone, Default)]
struct Macro {
    /// How many scopes were open where it was defined. It sees those alone.
    depth: usize,
    reads: HashSet<String>,
}

pub struct Scopes {
    open: Vec<Scope>,
    /// What a macro reads counts only from where the macro is used.
    macros: HashMap<String, Macro>,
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
        let defined = Macro { depth: self.open.len(), reads: left.read_within };
        self.macros.extend(macro_name.map(|name| (name.to_owned(), defined)));
    }

    /// Whether minijinja would show a block here names that Jinja hides from it.
    pub fn has_local_names(&self) -> bool {
        self.open.iter().skip(1).any(|scope| scope.sets_names)
    }

    pub fn has_macros(&self) -> bool {
        !self.macros.is_empty()
    }

    pub fn knows(&self, name: &str) -> bool {
        self.is_known(name, self.open.len())
    }

    fn is_known(&self, name: &str, depth: usize) -> bool {
        self.open.iter().take(depth).any(|scope| scope.own.contains(name))
    }

    fn reach_out(&mut self, name: &str, depth: usize) {
        if !self.is_known(name, depth) {
            let nearest_macro = self.open.iter().rposition(|scope| scope.is_macro).unwrap_or(0);
            for scope in &mut self.open[nearest_macro..] {
                scope.read_within.insert(name.to_owned());
            }
        }
    }

    pub fn read(&mut self, name: &str) {
        let (mut used, mut seen) = (vec![name.to_owned()], HashSet::new());
        while let Some(Macro { depth, reads }) =
            used.pop().map(|name| self.macros.get(&name).cloned().unwrap_or_default())
        {
            reads.iter().for_each(|read| self.reach_out(read, depth));
            used.extend(reads.into_iter().filter(|read| seen.insert(read.clone())));
        }
        self.reach_out(name, self.open.len());
        self.open.last_mut().map(|scope| scope.own.insert(name.to_owned()));
    }

    pub fn set(&mut self, name: &str) -> Result<(), String> {
        let is_new = !self.knows(name);
        let Some(scope) = self.open.last_mut() else { return Ok(()) };
        scope.own.insert(name.to_owned());
        scope.sets_names = true;
        if is_new && scope.read_within.contains(name) {
            return Err(format!("'{name}' is set after an inner block has read it"));
        }
        Ok(())
    }
}
