"""What surrounds an audit: the doctor, examples, verification and plugin packages."""
