//! [`Format`], the supported file formats, and their detection from a file name.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The syntax of a file or an embedded document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// YAML, which includes JSON.
    Yaml,
    /// JSON without comments.
    Json,
    /// JSON with comments and trailing commas.
    Jsonc,
    /// TOML.
    Toml,
    /// `KEY=value` lines, as in a `.env` file.
    Env,
    /// Java properties.
    Properties,
    /// `key = value` lines in `[section]`s.
    Ini,
    /// Text without fields. Nothing is parsed or escaped.
    Text,
}

impl Format {
    /// Returns the format that the extension of `name` stands for, if the extension is known.
    /// `name` is a file path or a map key.
    pub fn from_file_name(name: &str) -> Option<Self> {
        let base_name = get_base_name(name).to_ascii_lowercase();
        let (_, extension) = base_name.rsplit_once('.')?;
        match extension {
            "yaml" | "yml" => Some(Self::Yaml),
            "json" | "tfstate" | "dockerconfigjson" | "dockercfg" => Some(Self::Json),
            "jsonc" | "json5" => Some(Self::Jsonc),
            "toml" => Some(Self::Toml),
            "env" => Some(Self::Env),
            "properties" => Some(Self::Properties),
            "ini" => Some(Self::Ini),
            _ if base_name.starts_with(".env.") => Some(Self::Env),
            _ => None,
        }
    }

    /// Returns the format in which a path reads `name` if the rule declares none.
    ///
    /// A name without an extension is YAML. The result is `None` for an unknown extension.
    pub fn get_default_for(name: &str) -> Option<Self> {
        let has_extension = get_base_name(name).trim_start_matches('.').contains('.');
        match Self::from_file_name(name) {
            None if !has_extension => Some(Self::Yaml),
            format => format,
        }
    }

    /// Returns whether every value of the format is a string.
    pub fn is_string_only(self) -> bool {
        self.is_flat() || self == Self::Ini
    }

    /// Returns whether the format has null, which is then also the value of an empty document.
    pub fn has_null(self) -> bool {
        matches!(self, Self::Yaml | Self::Json | Self::Jsonc)
    }

    /// Returns whether the format has no nested keys.
    pub fn is_flat(self) -> bool {
        matches!(self, Self::Env | Self::Properties)
    }

    /// Returns the value of `sourceFormat` or `targetFormat` that selects this format.
    pub fn to_config_name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Yaml => "YAML",
            Self::Json => "JSON",
            Self::Jsonc => "JSONC",
            Self::Toml => "TOML",
            Self::Env => ".env",
            Self::Properties => ".properties",
            Self::Ini => "INI",
            Self::Text => "text",
        })
    }
}

fn get_base_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_format_follows_extension_of_last_component() {
        let cases = [
            ("app.yml", Some(Format::Yaml)),
            ("config/App.JSON", Some(Format::Json)),
            ("settings.jsonc", Some(Format::Jsonc)),
            ("Cargo.toml", Some(Format::Toml)),
            ("app.properties", Some(Format::Properties)),
            ("grafana.ini", Some(Format::Ini)),
            (".env", Some(Format::Env)),
            ("config/.env.production", Some(Format::Env)),
            (".env.json", Some(Format::Json)),
            (".dockerconfigjson", Some(Format::Json)),
            ("app.toml/settings", Some(Format::Yaml)),
            ("toml", Some(Format::Yaml)),
            (".babelrc", Some(Format::Yaml)),
            ("terraform.tfvars", None),
        ];
        for (name, expected) in cases {
            assert_eq!(Format::get_default_for(name), expected, "{name}");
        }
    }
}
