//! Converts stages' options to graph attributes and back.

use std::any::Any;
use std::ops::Deref;
use std::sync::Arc;

use penstock_graph::{Attr, Object};

pub trait Field: Sized {
    /// `Attr::None` is left out of the graph, and stands in for an attribute that is missing.
    fn to_attr(&self) -> Attr;

    fn from_attr(attr: &Attr) -> Option<Self>;
}

macro_rules! integer_fields {
    ($($integer:ty),*) => {$(
        impl Field for $integer {
            fn to_attr(&self) -> Attr {
                Attr::Int(*self as i64)
            }

            fn from_attr(attr: &Attr) -> Option<Self> {
                attr.as_int().map(|value| value as $integer)
            }
        }
    )*};
}
integer_fields!(i64, u64, usize);

impl Field for bool {
    fn to_attr(&self) -> Attr {
        self.then_some(true).into()
    }

    fn from_attr(attr: &Attr) -> Option<bool> {
        if *attr == Attr::None { Some(false) } else { attr.as_bool() }
    }
}

impl Field for String {
    fn to_attr(&self) -> Attr {
        self.as_str().into()
    }

    fn from_attr(attr: &Attr) -> Option<String> {
        attr.as_str().map(String::from)
    }
}

impl<T: Field> Field for Option<T> {
    fn to_attr(&self) -> Attr {
        self.as_ref().map_or(Attr::None, T::to_attr)
    }

    fn from_attr(attr: &Attr) -> Option<Self> {
        if *attr == Attr::None { Some(None) } else { T::from_attr(attr).map(Some) }
    }
}

impl<T: Field> Field for Arc<[T]> {
    fn to_attr(&self) -> Attr {
        Attr::List(self.iter().map(T::to_attr).collect())
    }

    fn from_attr(attr: &Attr) -> Option<Self> {
        attr.as_list()?.iter().map(T::from_attr).collect()
    }
}

/// Defines an enum whose variants have names in the API and in graphs. The first is the default.
macro_rules! choices {
    ($(#[$doc:meta])* $vis:vis enum $name:ident {
        $(#[$first_doc:meta])* $first:ident = $first_text:literal $(, $(#[$rest_doc:meta])* $rest:ident = $text:literal)* $(,)?
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        $vis enum $name { $(#[$first_doc])* #[default] $first, $($(#[$rest_doc])* $rest),* }

        impl $name {
            /// The variant called `text`, which was given for `argument`.
            pub fn parse(argument: &str, text: &str) -> $crate::Result<$name> {
                match text {
                    $first_text => Ok($name::$first),
                    $($text => Ok($name::$rest),)*
                    _ => Err($crate::Error::Value(format!("{argument} must be one of {:?}, not {text:?}", [$first_text, $($text),*]))),
                }
            }
        }

        impl $crate::plan::Field for $name {
            fn to_attr(&self) -> penstock_graph::Attr {
                match self { $name::$first => penstock_graph::Attr::None, $($name::$rest => $text.into()),* }
            }

            fn from_attr(attr: &penstock_graph::Attr) -> Option<$name> {
                $name::parse("", if *attr == penstock_graph::Attr::None { $first_text } else { attr.as_str()? }).ok()
            }
        }
    };
}
pub(crate) use choices;

/// Something in a plan that has no text form, such as a function or an array. It prints as `@name`.
pub struct Shared<T: ?Sized> {
    name: Arc<str>,
    value: Arc<T>,
}

impl<T: ?Sized> Shared<T> {
    pub fn new(name: &str, value: Arc<T>) -> Shared<T> {
        Shared { name: name.into(), value }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn arc(&self) -> Arc<T> {
        self.value.clone()
    }
}

impl<T: ?Sized> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Shared { name: self.name.clone(), value: self.value.clone() }
    }
}

impl<T: ?Sized> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// A [`Shared`] as an attribute, under a name that is unique in its graph.
#[derive(Clone)]
pub(super) struct Handle {
    pub name: String,
    pub address: usize,
    shared: Arc<dyn Any + Send + Sync>,
}

impl Object for Handle {
    fn name(&self) -> &str {
        &self.name
    }

    fn same_as(&self, other: &dyn Object) -> bool {
        (other as &dyn Any).downcast_ref::<Handle>().is_some_and(|other| other.address == self.address)
    }
}

impl<T: ?Sized + Send + Sync + 'static> Field for Shared<T> {
    fn to_attr(&self) -> Attr {
        let address = Arc::as_ptr(&self.value).addr();
        Attr::object(Handle { name: self.name.to_string(), address, shared: Arc::new(self.clone()) })
    }

    fn from_attr(attr: &Attr) -> Option<Self> {
        attr.as_object::<Handle>()?.shared.downcast_ref().cloned()
    }
}
