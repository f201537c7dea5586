"""The configuration file, and the policy that it holds."""

from gateway.config.load import Config, ConfigError, load_config, parse_config, sample_config
from gateway.config.policy import AccountSettings, Policy

__all__ = ["AccountSettings", "Config", "ConfigError", "Policy", "load_config", "parse_config", "sample_config"]
