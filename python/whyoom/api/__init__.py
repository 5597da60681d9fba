"""What `import whyoom` offers."""
