//! Dict displays, and the calls that take entries as keywords.

use penstock_runtime::{Value, ops};

use super::calls::Arguments;
use super::{Flow, Lowerer, Sym};
use crate::Refusal;
use crate::syntax::{Expr, Name};

impl Lowerer<'_> {
    pub(super) fn dict_display(&mut self, entries: &[(Option<Expr>, Expr)]) -> Flow<Sym> {
        let mut leading = Vec::new();
        for (key, value) in entries.iter().map_while(|(key, value)| Some((key.as_ref()?, value))) {
            leading.extend([self.expr(key)?, self.expr(value)?]);
        }
        let dict = self.op(&ops::MAKE_DICT, &leading.iter().collect::<Vec<_>>());
        for (key, value) in &entries[leading.len() / 2..] {
            let key = key.as_ref().map(|key| self.expr(key)).transpose()?;
            let value = self.expr(value)?;
            match key {
                Some(key) => self.op(&ops::SET_ITEM, &[&dict, &key, &value]),
                None => self.op(&ops::DICT_MERGE, &[&dict, &value]),
            };
        }
        Ok(dict)
    }

    /// `dict.update(source, key=value, ...)`.
    pub(super) fn update_dict(&mut self, dict: &Sym, arguments: Arguments) -> Flow<()> {
        if arguments.positional.len() > 1 || arguments.starred.is_some() {
            return Err(self.refuse(Refusal::new("these arguments").help("pass one dict or sequence, and keywords")));
        }
        let pair = |(key, value): &(Name, Sym)| Sym::Tuple([Sym::Const(Value::str(key)), value.clone()].into());
        let keywords = Sym::Tuple(arguments.keywords.iter().map(pair).collect());
        let has_keywords = !arguments.keywords.is_empty() || arguments.positional.is_empty();
        for source in arguments.positional.iter().chain(has_keywords.then_some(&keywords)) {
            self.op(&ops::DICT_UPDATE, &[dict, source]);
        }
        Ok(())
    }
}
