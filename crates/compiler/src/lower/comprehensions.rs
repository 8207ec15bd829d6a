//! List and dict comprehensions. No list can grow, so the items of one are gathered in a dict, by position.

use penstock_runtime::{Value, ops};

use super::{Flow, Lowerer, Sym};
use crate::syntax::{Expr, Stmt};

impl Lowerer<'_> {
    fn gathered(&mut self, name: &str) -> &mut Sym {
        let local = self.local(name).expect("a comprehension gathers into a local");
        &mut self.frame().locals[local]
    }

    pub(super) fn comprehension(&mut self, into: &str, body: &Stmt, is_dict: bool) -> Flow<Sym> {
        let dict = self.op(&ops::MAKE_DICT, &[]);
        *self.gathered(into) = dict.clone();
        self.statements(std::slice::from_ref(body))?;
        *self.gathered(into) = Sym::Const(Value::Unbound);
        if is_dict {
            return Ok(dict);
        }
        let values = self.op(&ops::DICT_VALUES, &[&dict]);
        Ok(self.op(&ops::TO_LIST, &[&values]))
    }

    pub(super) fn gather(&mut self, into: &str, key: Option<&Expr>, value: &Expr) -> Flow<()> {
        let dict = self.gathered(into).clone();
        let key = match key {
            Some(key) => self.expr(key)?,
            None => self.op(&ops::LEN, &[&dict]),
        };
        let value = self.expr(value)?;
        self.op(&ops::SET_ITEM, &[&dict, &key, &value]);
        Ok(())
    }
}
