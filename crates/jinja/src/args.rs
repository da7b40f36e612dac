//! The arguments of a call, bound to parameters as Python binds them.

use crate::fault::{Fault, Result};
use crate::value::Value;

#[derive(Clone, Default)]
pub struct Args {
    pub positional: Vec<Value>,
    pub named: Vec<(String, Value)>,
}

impl Args {
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.positional.iter().chain(self.named.iter().map(|(_, value)| value))
    }

    /// Binds the arguments to the parameters in `names`, and declines the call if any argument does not fit. An empty
    /// name stands for a positional-only parameter.
    pub fn bind<const N: usize>(&self, names: [&str; N]) -> Result<[Arg<'_>; N]> {
        if self.positional.len() > N {
            return Err(Fault::Declined);
        }
        let mut bound = std::array::from_fn(|index| Arg(self.positional.get(index)));
        for (name, value) in &self.named {
            let index =
                names.iter().position(|known| known == name).filter(|&index| bound[index].0.is_none());
            bound[index.ok_or(Fault::Declined)?] = Arg(Some(value));
        }
        Ok(bound)
    }

    /// Like [`Self::bind`], but only the first `positional` parameters may be passed by position.
    pub fn bind_named<const N: usize>(&self, positional: usize, names: [&str; N]) -> Result<[Arg<'_>; N]> {
        if self.positional.len() > positional { Err(Fault::Declined) } else { self.bind(names) }
    }

    pub fn none(&self) -> Result<()> {
        self.bind([]).map(drop)
    }

    pub fn one(&self) -> Result<&Value> {
        self.bind([""])?[0].required()
    }

    /// The first positional argument, and all the others.
    pub fn split_first(&self) -> Result<(&Value, Self)> {
        let (first, rest) = self.positional.split_first().ok_or(Fault::Declined)?;
        Ok((first, Self { positional: rest.to_vec(), named: self.named.clone() }))
    }
}

/// The argument for one parameter, or `None` if none was passed. Each accessor declines the call if the argument does
/// not have the expected type.
#[derive(Clone, Copy)]
pub struct Arg<'a>(pub Option<&'a Value>);

impl<'a> Arg<'a> {
    pub fn required(self) -> Result<&'a Value> {
        self.0.ok_or(Fault::Declined)
    }

    /// Returns the argument of a parameter that defaults to Python's `None`. Passing `None` counts as passing nothing.
    pub fn optional(self) -> Option<&'a Value> {
        self.0.filter(|value| !matches!(value, Value::None))
    }

    pub fn value_or(self, default: Value) -> Value {
        self.0.cloned().unwrap_or(default)
    }

    pub fn str(self) -> Result<&'a str> {
        self.required()?.as_str()
    }

    pub fn str_or(self, default: &'a str) -> Result<&'a str> {
        self.0.map_or(Ok(default), Value::as_str)
    }

    pub fn flag_or(self, default: bool) -> Result<bool> {
        self.0.map_or(Ok(default), Value::truth)
    }

    /// Returns the argument as a count or a width. A negative number declines the call, and a huge one exceeds the size
    /// limit.
    pub fn count_or(self, default: usize) -> Result<usize> {
        let Some(value) = self.0 else { return Ok(default) };
        let count = usize::try_from(value.as_int()?).map_err(|_| Fault::Declined)?;
        super::value::check_bytes(count).map(|()| count)
    }
}
