//! The JSON Schema of a row's config, for editors.
//!
//! It is derived from the config's types by the test below and stored, so that the plugin carries no schema generator.

use serde_json::Value;

pub fn schema() -> Value {
    serde_json::from_str(include_str!("schema.json")).expect("the stored schema is JSON")
}

#[cfg(test)]
mod tests {
    use schemars::generate::SchemaSettings;

    use crate::config::fields::Fields;

    #[test]
    fn the_stored_schema_is_that_of_the_types() {
        let mut settings = SchemaSettings::draft07();
        settings.inline_subschemas = true;
        settings.meta_schema = None;
        let derived = settings.into_generator().into_root_schema_for::<Fields>().to_value();
        expect_test::expect_file!["schema.json"].assert_eq(&format!("{derived:#}\n"));
    }
}
