from auditor.engine.reports.report_file import rescue

__all__ = ["rescue"]
