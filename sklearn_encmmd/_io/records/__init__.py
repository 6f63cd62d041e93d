"""What each public class stores. The keys of these records are the file format."""
