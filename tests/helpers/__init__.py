"""Inputs, independent references and real services that several test modules use."""
