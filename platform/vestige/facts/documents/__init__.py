"""Finds a person's facts in documents and chats, which have no questions to ask."""
