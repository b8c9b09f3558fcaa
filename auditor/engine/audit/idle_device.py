from auditor.engine.audit.jobs import IdleDeviceJob

__all__ = ["IdleDeviceJob"]
