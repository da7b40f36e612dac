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

    /// Declines a call that passes anything but these parameters. An empty name is positional only.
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

    /// Like [`Self::bind`], with only the first `positional` parameters open to position.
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

/// One parameter. Each accessor declines the call if the type is not the expected one.
#[derive(Clone, Copy)]
pub struct Arg<'a>(pub Option<&'a Value>);

impl<'a> Arg<'a> {
    pub fn required(self) -> Result<&'a Value> {
        self.0.ok_or(Fault::Declined)
    }

    /// For a parameter whose default is `None`.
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

    /// A count or width. Negative and huge ones are left to Ansible or to the limits.
    pub fn count_or(self, default: usize) -> Result<usize> {
        let Some(value) = self.0 else { return Ok(default) };
        let count = usize::try_from(value.as_int()?).map_err(|_| Fault::Declined)?;
        super::value::check_bytes(count).map(|()| count)
    }
}
