//! Detects templates that depend on one of the two ways in which Jinja's scopes differ from minijinja's.
//!
//! First, in Jinja a name that is set anywhere in a scope is local from the start of that scope. A loop or block before
//! the `set` then finds the name undefined, even if Ansible has a variable of that name. Second, a `block` sees only
//! the names that were set at the top level.

use std::collections::{HashMap, HashSet};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    #[default]
    Plain,
    Macro,
    Block,
}

#[derive(Default)]
struct Scope {
    kind: Kind,
    /// Names read or set in this scope itself.
    own: HashSet<String>,
    /// The names in `own` that were set before they were read, in the order in which they were set.
    introduced: Vec<String>,
    sets_names: bool,
    /// The names that were read in this scope or one inside it while no visible scope had them.
    read_within: HashSet<String>,
}

#[derive(Clone, Default)]
struct Macro {
    /// The number of scopes that were open where the macro was defined. The macro sees only those.
    depth: usize,
    reads: HashSet<String>,
}

pub struct Scopes {
    open: Vec<Scope>,
    /// The macros defined so far. The names that a macro reads count as read where it is used, not where it is defined.
    macros: HashMap<String, Macro>,
}

impl Scopes {
    pub fn new() -> Self {
        Self { open: vec![Scope::default()], macros: HashMap::new() }
    }

    pub fn enter(&mut self, kind: Kind) {
        self.open.push(Scope { kind, ..Scope::default() });
    }

    /// Closes the innermost scope. `macro_name` is the macro's name if that scope is a macro's body.
    pub fn leave(&mut self, macro_name: Option<&str>) {
        let left = self.open.pop().unwrap_or_default();
        let defined = Macro { depth: self.open.len(), reads: left.read_within };
        self.macros.extend(macro_name.map(|name| (name.to_owned(), defined)));
    }

    /// Starts a branch of an `if`. Pass the result to [`Self::leave_branch`].
    pub fn enter_branch(&self) -> usize {
        self.open.last().map_or(0, |scope| scope.introduced.len())
    }

    /// Ends a branch and, except at the top level, forgets the names that it introduced. If the branch is not taken,
    /// those names are still read from the outer scopes.
    pub fn leave_branch(&mut self, start: usize) {
        if let [_, .., scope] = self.open.as_mut_slice() {
            for name in scope.introduced.split_off(start) {
                scope.own.remove(&name);
            }
        }
    }

    /// Whether an open scope below the top level sets names. minijinja would show those to a `block` here, but Jinja
    /// would not.
    pub fn has_local_names(&self) -> bool {
        self.open.iter().skip(1).any(|scope| scope.sets_names)
    }

    pub fn has_macros(&self) -> bool {
        !self.macros.is_empty()
    }

    pub fn knows(&self, name: &str) -> bool {
        self.is_known(name, self.open.len())
    }

    /// Whether any of the outermost `depth` scopes has read or set `name`. Scopes outside the innermost `block` do not
    /// count, because Jinja compiles each block on its own.
    fn is_known(&self, name: &str, depth: usize) -> bool {
        let visible = &self.open[..depth.min(self.open.len())];
        let start = visible.iter().rposition(|scope| scope.kind == Kind::Block).unwrap_or(0);
        visible[start..].iter().any(|scope| scope.own.contains(name))
    }

    fn reach_out(&mut self, name: &str, depth: usize) {
        if !self.is_known(name, depth) {
            let start = self.open.iter().rposition(|scope| scope.kind != Kind::Plain).unwrap_or(0);
            for scope in &mut self.open[start..] {
                scope.read_within.insert(name.to_owned());
            }
        }
    }

    pub fn read(&mut self, name: &str) {
        let (mut used, mut seen) = (vec![name.to_owned()], HashSet::new());
        while let Some(name) = used.pop() {
            let Macro { depth, reads } = self.macros.get(&name).cloned().unwrap_or_default();
            reads.iter().for_each(|read| self.reach_out(read, depth));
            used.extend(reads.into_iter().filter(|read| seen.insert(read.clone())));
        }
        self.reach_out(name, self.open.len());
        self.open.last_mut().map(|scope| scope.own.insert(name.to_owned()));
    }

    pub fn set(&mut self, name: &str) -> Result<(), String> {
        let is_new = !self.knows(name);
        let Some(scope) = self.open.last_mut() else { return Ok(()) };
        scope.sets_names = true;
        if scope.own.insert(name.to_owned()) {
            scope.introduced.push(name.to_owned());
        }
        if is_new && scope.read_within.contains(name) {
            return Err(format!("'{name}' is set after an inner block has read it"));
        }
        Ok(())
    }
}
