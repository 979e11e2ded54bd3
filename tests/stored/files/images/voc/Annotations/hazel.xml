<annotation><filename>hazel.png</filename><size><width>64</width><height>64</height></size>
<object><name>disc</name><bndbox><xmin>3</xmin><ymin>27</ymin><xmax>20</xmax><ymax>44</ymax></bndbox></object>
<object><name>square</name><bndbox><xmin>36</xmin><ymin>30</ymin><xmax>61</xmax><ymax>55</ymax></bndbox></object>
</annotation>
