"""evidence.json and evidence.html: what an audit found, without the personal data, to be handed on."""
