"""What each instruction does, in a file for each family. Importing a file registers its meanings."""
