"""Plans and runs an audit, and the quick looks at the data that come before one."""
