//! Template values, modelled on Python's. minijinja passes them around as opaque objects.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use base::limits;
use indexmap::IndexMap;
use parking_lot::{Mutex, MutexGuard};

use crate::fault::{Cause, Fault, Marker, Result};

pub type List = Arc<Container<Vec<Value>>>;
pub type Entries = IndexMap<Key, Value>;
pub type Dict = Arc<Container<Entries>>;

#[derive(Clone)]
pub enum Value {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(Arc<str>),
    /// A string that Jinja has marked as HTML-safe, which changes what `+` and string methods do.
    Markup(Arc<str>),
    List(List),
    Tuple(List),
    Dict(Dict),
    Namespace(Dict),
    Marker(Arc<Marker>),
    Omit,
    /// The result of an inline `if` that has no `else` and whose condition is false.
    Blank,
    /// A handle to an object that stays in Python, such as `hostvars` or a date. Ansible performs every operation on
    /// it.
    Foreign {
        handle: u64,
        is_mapping: bool,
    },
    /// A global function such as `range` or `lookup`.
    Global(&'static str),
    /// One of minijinja's own objects: a macro, an imported template or `loop`.
    Engine(minijinja::Value),
    /// A value that is fetched or evaluated on first use: a part of a large value, or a value that is itself a
    /// template. It occurs only inside a list or dict.
    Lazy(Arc<Lazy>),
}

pub struct Lazy {
    outcome: LazyLock<Result, Box<dyn FnOnce() -> Result + Send>>,
    /// Whether to mark the value as entangled once it has been evaluated. See [`Container`].
    is_entangled: AtomicBool,
}

impl Lazy {
    fn if_come(&self) -> Option<&Value> {
        LazyLock::get(&self.outcome)?.as_ref().ok()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// A literal in the template. Ansible copies it whenever it is passed to a call.
    Literal,
    /// The value of a variable or the result of a call. Ansible passes it by reference.
    Managed,
    /// The result of `range`, which behaves like a list only in some ways.
    Range,
    /// One group from `groupby`: a pair whose items can also be read as `grouper` and `list`.
    Group,
}

/// An estimate of a value's size and depth. It is stored so that the limits can be checked in constant time.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    bytes: usize,
    depth: usize,
}

impl Extent {
    const ITEM_BYTES: usize = limits::TEXT_BYTES / limits::ITEMS;

    fn holding(self, child: &Value) -> Self {
        let child = child.extent();
        let bytes = self.bytes.saturating_add(child.bytes).saturating_add(Self::ITEM_BYTES);
        Self { bytes, depth: self.depth.max(child.depth + 1) }
    }

    fn check(self) -> Result<()> {
        if self.depth > limits::NESTING {
            return Err(Fault::Fatal(format!(
                "a value is nested deeper than the limit of {}",
                limits::NESTING
            )));
        }
        check_bytes(self.bytes)
    }
}

pub fn check_bytes(bytes: usize) -> Result<()> {
    if bytes > limits::TEXT_BYTES {
        return Err(Fault::Fatal(format!(
            "a value or the output exceeds the limit of 256 MiB or {} items",
            limits::ITEMS
        )));
    }
    Ok(())
}

pub fn check_items(items: usize) -> Result<()> {
    check_bytes(items.saturating_mul(Extent::ITEM_BYTES))
}

pub struct Container<T> {
    content: Mutex<T>,
    extent: Mutex<Extent>,
    pub origin: Origin,
    /// Whether Ansible might share this container between values where we have separate copies, or the reverse.
    /// Changing such an "entangled" container could give another result than in Ansible, so a template that does so is
    /// left to Ansible.
    is_entangled: AtomicBool,
    /// The handle of the templar's original. As long as the container is unchanged, we send the handle back instead of
    /// the content.
    handle: OnceLock<u64>,
    has_changed: AtomicBool,
}

impl<T: Clone> Container<T> {
    fn new(extent: Extent, content: T, origin: Origin) -> Arc<Self> {
        let (content, extent) = (Mutex::new(content), Mutex::new(extent));
        Arc::new(Self {
            content,
            extent,
            origin,
            is_entangled: AtomicBool::new(false),
            handle: OnceLock::new(),
            has_changed: AtomicBool::new(false),
        })
    }

    /// Locks the content for reading, without evaluating lazy items. Do not evaluate anything while holding the lock.
    pub fn lock(&self) -> impl Deref<Target = T> {
        self.content.lock()
    }

    /// Like [`Self::lock`], but for writing. It marks the container as changed.
    pub fn edit(&self) -> MutexGuard<'_, T> {
        self.has_changed.store(true, Ordering::Relaxed);
        self.content.lock()
    }

    /// Returns a shallow copy of the content, without evaluating lazy items.
    pub fn snapshot(&self) -> T {
        self.lock().clone()
    }

    /// Adds the size of a value that is about to be inserted. Fails if that exceeds a limit, or if the container would
    /// contain itself.
    pub fn admit(self: &Arc<Self>, child: &Value) -> Result<()> {
        if child.reaches(Arc::as_ptr(self).cast()) {
            return Err(Fault::Inexact("a value that contains itself".into()));
        }
        let extent = *self.extent.lock();
        let extent = extent.holding(child);
        *self.extent.lock() = extent;
        extent.check()
    }
}

impl Container<Vec<Value>> {
    /// Evaluates and returns every item. An undefined item is an error, as it is for Ansible's filters.
    pub fn items(&self) -> Result<Vec<Value>> {
        self.snapshot().into_iter().map(|item| item.force()?.defined()).collect()
    }
}

impl Container<Entries> {
    pub fn get(&self, key: &Key) -> Result<Option<Value>> {
        let found = self.lock().get(key).cloned();
        found.map(Value::force).transpose()
    }

    pub fn keys(&self) -> Vec<Value> {
        self.lock().keys().map(|key| key.0.clone()).collect()
    }

    /// Evaluates and returns every key and value. An undefined value is an error, as it is for Ansible's filters.
    pub fn pairs(&self) -> Result<Vec<(Value, Value)>> {
        self.snapshot().into_iter().map(|(key, value)| Ok((key.0, value.force()?.defined()?))).collect()
    }
}

fn new_list(items: Vec<Value>, origin: Origin) -> List {
    Container::new(items.iter().fold(Extent::default(), Extent::holding), items, origin)
}

impl Value {
    pub fn list(items: Vec<Value>) -> Self {
        Self::list_from(Origin::Managed, items)
    }

    pub fn list_from(origin: Origin, items: Vec<Value>) -> Self {
        Self::List(new_list(items, origin))
    }

    pub fn tuple(items: Vec<Value>) -> Self {
        Self::Tuple(new_list(items, Origin::Literal))
    }

    pub fn dict(entries: Entries) -> Self {
        Self::dict_from(Origin::Managed, entries)
    }

    pub fn dict_from(origin: Origin, entries: Entries) -> Self {
        Self::Dict(Container::new(entries.values().fold(Extent::default(), Extent::holding), entries, origin))
    }

    pub fn lazy(get: impl FnOnce() -> Result + Send + 'static) -> Self {
        Self::Lazy(Arc::new(Lazy {
            outcome: LazyLock::new(Box::new(get)),
            is_entangled: AtomicBool::new(false),
        }))
    }

    pub fn undefined(message: impl Into<String>) -> Self {
        Self::Marker(Marker::new(Cause::Undefined(message.into())))
    }

    fn extent(&self) -> Extent {
        match self {
            Self::Str(text) | Self::Markup(text) => Extent { bytes: text.len(), depth: 0 },
            Self::List(list) | Self::Tuple(list) => *list.extent.lock(),
            Self::Dict(dict) => *dict.extent.lock(),
            _ => Extent::default(),
        }
    }

    pub fn within_limits(self) -> Result {
        self.extent().check().map(|()| self)
    }

    fn reaches(&self, container: *const ()) -> bool {
        match self {
            Self::List(list) | Self::Tuple(list) => {
                Arc::as_ptr(list).cast() == container
                    || list.lock().iter().any(|item| item.reaches(container))
            }
            Self::Dict(dict) => {
                Arc::as_ptr(dict).cast() == container
                    || dict.lock().values().any(|value| value.reaches(container))
            }
            Self::Lazy(lazy) => lazy.if_come().is_some_and(|value| value.reaches(container)),
            _ => false,
        }
    }

    fn entanglement(&self) -> Option<&AtomicBool> {
        match self {
            Self::List(list) | Self::Tuple(list) => Some(&list.is_entangled),
            Self::Dict(dict) => Some(&dict.is_entangled),
            Self::Lazy(lazy) => Some(&lazy.is_entangled),
            _ => None,
        }
    }

    pub fn is_entangled(&self) -> bool {
        self.entanglement().is_some_and(|flag| flag.load(Ordering::Relaxed))
    }

    pub fn entangle(&self) {
        if self.entanglement().is_some_and(|flag| !flag.swap(true, Ordering::Relaxed)) {
            self.entangle_parts();
        }
    }

    /// Marks the items of this container as entangled. Call it when making a shallow copy, because Ansible's copy of a
    /// variable shares only the items that were read before, while ours shares them all.
    pub fn entangle_parts(&self) {
        match self {
            Self::List(list) | Self::Tuple(list) => list.lock().iter().for_each(Self::entangle),
            Self::Dict(dict) => dict.lock().values().for_each(Self::entangle),
            Self::Lazy(lazy) => lazy.if_come().into_iter().for_each(Self::entangle),
            _ => {}
        }
    }

    fn handle_slot(&self) -> Option<&OnceLock<u64>> {
        match self {
            Self::List(list) => Some(&list.handle),
            Self::Dict(dict) => Some(&dict.handle),
            _ => None,
        }
    }

    /// Records the handle under which the templar holds the original of this list or dict.
    pub fn known_as(self, handle: Option<u64>) -> Self {
        if let Some((slot, handle)) = self.handle_slot().zip(handle) {
            slot.get_or_init(|| handle);
        }
        self
    }

    /// The handle of the templar's original, or `None` if there is none or this value has been changed.
    pub fn handle(&self) -> Option<u64> {
        self.handle_slot()?.get().copied().filter(|_| !self.holds_a_change())
    }

    fn holds_a_change(&self) -> bool {
        match self {
            Self::List(list) | Self::Tuple(list) => {
                list.has_changed.load(Ordering::Relaxed) || list.lock().iter().any(Self::holds_a_change)
            }
            Self::Dict(dict) => {
                dict.has_changed.load(Ordering::Relaxed) || dict.lock().values().any(Self::holds_a_change)
            }
            Self::Lazy(lazy) => lazy.if_come().is_some_and(Self::holds_a_change),
            _ => false,
        }
    }

    pub fn group(grouper: Self, items: Vec<Self>) -> Self {
        Self::Tuple(new_list(vec![grouper, Self::list(items)], Origin::Group))
    }

    pub fn force(self) -> Result {
        match self {
            Self::Lazy(lazy) => {
                let value = (*lazy.outcome).clone()?;
                if lazy.is_entangled.load(Ordering::Relaxed) {
                    value.entangle();
                }
                Ok(value)
            }
            other => Ok(other),
        }
    }

    pub fn defined(self) -> Result {
        match self {
            Self::Marker(marker) => Err(Fault::Tripped(marker)),
            other => Ok(other),
        }
    }

    /// Returns the value as a call receives it: literals are copied, and other values are shared. See [`Origin`].
    pub fn passed(&self) -> Self {
        let pass_all = |list: &List| list.snapshot().iter().map(Self::passed).collect();
        match self {
            Self::List(list) if list.origin == Origin::Literal => Self::list(pass_all(list)),
            Self::Tuple(list) if list.origin == Origin::Literal => {
                Self::Tuple(new_list(pass_all(list), Origin::Managed))
            }
            Self::Dict(dict) if dict.origin == Origin::Literal => {
                Self::dict(dict.snapshot().into_iter().map(|(key, value)| (key, value.passed())).collect())
            }
            other => other.clone(),
        }
    }

    pub fn as_str(&self) -> Result<&str> {
        if let Self::Str(text) = self { Ok(text) } else { Err(self.unexpected()) }
    }

    /// Returns the value as an integer. A boolean counts as 0 or 1, as in Python.
    pub fn as_int(&self) -> Result<i64> {
        match self {
            Self::Int(number) => Ok(*number),
            Self::Bool(truth) => Ok(i64::from(*truth)),
            _ => Err(self.unexpected()),
        }
    }

    /// Returns a number as a float. Declines an integer that is too large to convert exactly.
    pub fn as_float(&self) -> Result<f64> {
        match self {
            Self::Float(number) => Ok(*number),
            _ => Some(self.as_int()?)
                .filter(|n| n.unsigned_abs() <= 1 << 53)
                .map(|n| n as f64)
                .ok_or(Fault::Declined),
        }
    }

    pub fn as_dict(&self) -> Result<&Dict> {
        if let Self::Dict(dict) = self { Ok(dict) } else { Err(self.unexpected()) }
    }

    /// The fault to return when native code expected another type: `Tripped` for a marker, otherwise `Declined`.
    pub fn unexpected(&self) -> Fault {
        if let Self::Marker(marker) = self { Fault::Tripped(marker.clone()) } else { Fault::Declined }
    }

    /// Returns the items that a loop over this value would see, including undefined ones.
    pub fn iterate(&self) -> Result<Vec<Value>> {
        match self {
            Self::List(list) | Self::Tuple(list) => list.snapshot().into_iter().map(Self::force).collect(),
            Self::Dict(dict) => Ok(dict.keys()),
            Self::Str(text) => {
                check_items(text.len())?;
                Ok(text.chars().map(|c| c.to_string().into()).collect())
            }
            _ => Err(self.unexpected()),
        }
    }

    /// Like [`Self::iterate`], but an undefined item is an error.
    pub fn items(&self) -> Result<Vec<Value>> {
        self.iterate()?.into_iter().map(Self::defined).collect()
    }

    pub fn truth(&self) -> Result<bool> {
        Ok(match self {
            Self::None | Self::Blank => false,
            Self::Bool(truth) => *truth,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Str(text) | Self::Markup(text) => !text.is_empty(),
            Self::List(list) | Self::Tuple(list) => !list.lock().is_empty(),
            Self::Dict(dict) => !dict.lock().is_empty(),
            Self::Namespace(_) | Self::Global(_) => true,
            Self::Engine(value) if value.get_attr("caller").is_ok_and(|caller| !caller.is_undefined()) => {
                true
            }
            _ => return Err(self.unexpected()),
        })
    }

    /// Python's name for the type, if it is one of the plain data types.
    pub fn type_name(&self) -> Result<&'static str> {
        Ok(match self {
            Self::None => "NoneType",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Float(_) => "float",
            Self::Str(_) => "str",
            Self::List(list) if list.origin == Origin::Range => "range",
            Self::List(_) => "list",
            Self::Tuple(list) if list.origin != Origin::Group => "tuple",
            Self::Dict(_) => "dict",
            _ => return Err(self.unexpected()),
        })
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Str(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Str(text.into())
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::list(items.into_iter().map(Into::into).collect())
    }
}

/// A dictionary key. Keys are equal when they are equal in Python, so `1`, `1.0` and `true` are the same key.
#[derive(Clone)]
pub struct Key(pub Value);

impl Key {
    pub fn new(value: &Value) -> Result<Self> {
        match value {
            Value::None | Value::Bool(_) | Value::Int(_) | Value::Str(_) => {}
            Value::Float(number) if number.abs() < 1e15 => {}
            Value::Tuple(list) => list.snapshot().iter().try_for_each(|item| Self::new(item).map(drop))?,
            _ => return Err(value.unexpected()),
        }
        Ok(Self(value.clone()))
    }
}

impl From<&str> for Key {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        super::python::compare::equal(&self.0, &other.0).unwrap_or(false)
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Value::Str(text) => text.hash(state),
            Value::Float(number) => (*number as i64).hash(state),
            Value::Tuple(list) => list.snapshot().into_iter().for_each(|item| Self(item).hash(state)),
            other => other.as_int().unwrap_or(0).hash(state),
        }
    }
}
