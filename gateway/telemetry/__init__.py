"""What the gateway tells those who watch it: metrics, and a log line for each rejection and each change."""

from gateway.telemetry.changes import log_commit
from gateway.telemetry.known import CHECK_ACCOUNT
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.rejections import log_all_rejections, log_rejections

__all__ = ["CHECK_ACCOUNT", "Metrics", "log_all_rejections", "log_commit", "log_rejections"]
