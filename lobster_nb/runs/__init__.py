"""Runs, their pending gates, and OpenClaw's request protocol."""
