"""Where finished work is kept, on a disk or on S3."""
