"""The records that trainers read, each turned into the one form of a chat that the engine keeps."""
